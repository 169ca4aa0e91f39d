#include "compiler/schedule/cuda/matmul/packed_weight.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "compiler/schedule/cuda/matmul/tile.h"
#include "compiler/weights/stack.h"

namespace hvm::schedule::cuda {
namespace {

// As SharedTile lays out each step's rows.
void Swizzle(std::span<std::byte> bytes, int64_t rows) {
  constexpr int64_t kChunk = 16;
  std::array<std::byte, kStepBytes> row;
  for (int64_t i = 0; i * kStepBytes < std::ssize(bytes); ++i) {
    std::byte* const start = &bytes[i * kStepBytes];
    const int64_t mask = i % rows % 8 * kChunk;
    std::memcpy(row.data(), start, kStepBytes);
    for (int64_t at = 0; at < kStepBytes; at += kChunk)
      std::memcpy(start + (at ^ mask), &row[at], kChunk);
  }
}

// Tensor cores cut off an f32's low bits, and that bias would add up from layer to layer.
void RoundToTf32(std::span<std::byte> bytes) {
  constexpr uint32_t kHalfStep = 0x1000;
  for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[at], sizeof(bits));
    if (std::isfinite(std::bit_cast<float>(bits)) &&
        std::isfinite(std::bit_cast<float>(bits + kHalfStep))) {
      bits = (bits + kHalfStep) & ~(2 * kHalfStep - 1);
    }
    std::memcpy(&bytes[at], &bits, sizeof(bits));
  }
}

// Swizzle's exclusive or, a bit at a time.
ir::Position LocateInSteps(const ir::Dim& k, const ir::Dim& n, int step) {
  const int chunk = step / 8;
  ir::Dim place = k % chunk;
  for (const int bit : {1, 2, 4}) place = place + (k / chunk / bit + n / bit) % 2 * bit * chunk;
  return {k / step, n, place};
}

ir::ConstantPtr InSteps(DType element, bool tf32, const ir::ConstantPtr& weight) {
  const auto& [dtype, extents] = weight->type();
  const ir::Dim& depth = extents.end()[-2];
  const int step = kStepBytes / ByteSize(element);
  ir::Shape shape(extents.begin(), extents.end() - 2);
  shape.insert(shape.end(), {ir::CeilDiv(depth, step), extents.back(), step});
  const ir::Position at = ir::NewPosition(shape);
  const auto inner = at.end() - 3;
  const ir::Dim k = inner[0] * step + inner[2];
  ir::Position from(at.begin(), inner);
  from.insert(from.end(), {k, inner[1]});
  const ir::Expr value = ir::If(ir::InRange(k, depth), ir::Load(0, dtype, from), ir::Float(0));
  return ir::Evaluate({element, shape}, {at, value}, {weight},
                      [rows = extents.back().offset(), tf32](auto bytes) {
                        if (tf32) RoundToTf32(bytes);
                        Swizzle(bytes, rows);
                      });
}

}  // namespace

Packed PackSteps(const ir::Value& weight, DType element, bool tf32) {
  const int step = kStepBytes / ByteSize(element);
  const auto locate = [step](const ir::Dim& row, const ir::Dim& column) {
    return LocateInSteps(row, column, step);
  };
  return {&weight, absl::StrCat("steps of ", tf32 ? "tf32" : Name(element)),
          weights::EachPart(weight.constant, std::bind_front(InSteps, element, tf32)),
          tf32 ? nullptr : std::function(locate)};
}

}  // namespace hvm::schedule::cuda
