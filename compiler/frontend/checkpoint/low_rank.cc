#include "compiler/frontend/checkpoint/low_rank.h"

#include <array>
#include <cstring>
#include <vector>

#include "compiler/ir/evaluator/bulk.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/views.h"

namespace hvm::hf {
namespace {

// Columns that are summed at once. A constant count lets the compiler keep them in vector
// registers.
constexpr int64_t kColumnBlock = 16;

// With a block of zeros after its end.
std::vector<float> PaddedFloats(const ir::Constant& constant) {
  const ir::Bytes bytes = constant.Read();
  std::vector<float> floats(constant.count() + kColumnBlock);
  std::memcpy(floats.data(), bytes.span.data(), bytes.span.size());
  return floats;
}

// row += scale * left[rank] * right[rank, columns]
void AddToRow(float* row, const float* left, const float* right, int64_t rank, int64_t columns,
              float scale) {
  for (int64_t first = 0; first < columns; first += kColumnBlock) {
    std::array<float, kColumnBlock> sums = {};
    for (int64_t k = 0; k < rank; ++k) {
      for (int64_t j = 0; j < kColumnBlock; ++j)
        sums[j] += left[k] * right[(k * columns) + first + j];
    }
    for (int64_t j = 0; j < std::min(kColumnBlock, columns - first); ++j)
      row[first + j] += scale * sums[j];
  }
}

}  // namespace

ir::ConstantPtr AddLowRank(const ir::ConstantPtr& weight, const ir::ConstantPtr& b,
                           const ir::ConstantPtr& a, double scale, bool transposed) {
  ir::Graph folding("low_rank");
  const auto widen = [&](const ir::ConstantPtr& constant, bool transposes) {
    ir::Value* wide = ops::Cast(folding.AddConstant(constant), DType::kF32);
    return (transposes ? ops::Transpose(wide, {1, 0}) : wide)->constant;
  };
  const ir::ConstantPtr base = widen(weight, false);
  const ir::ConstantPtr left = widen(transposed ? a : b, transposed);
  const ir::ConstantPtr right = widen(transposed ? b : a, transposed);
  const int64_t rank = right->type().shape[0].offset();
  const int64_t columns = right->type().shape[1].offset();
  return std::make_shared<ir::Constant>(base->type(), [=] {
    const size_t size = base->count() * sizeof(float);
    const auto sum = ir::AllocateLarge(size);
    std::memcpy(sum.get(), base->Read().span.data(), size);
    const std::vector<float> lefts = PaddedFloats(*left);
    const std::vector<float> rights = PaddedFloats(*right);
    ir::ShareAmongThreads(base->count() / columns, base->count(), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        AddToRow(reinterpret_cast<float*>(sum.get()) + (i * columns), &lefts[i * rank],
                 rights.data(), rank, columns, static_cast<float>(scale));
      }
    });
    return ir::Bytes{{sum.get(), size}, sum};
  });
}

}  // namespace hvm::hf
