#include "compiler/weights/quantized_panels.h"

#include <cstring>
#include <utility>
#include <vector>

#include "compiler/ir/evaluator/block.h"
#include "compiler/ir/evaluator/bulk.h"

namespace hvm::ir {
namespace {

struct Panels {
  ConstantPtr channels;  // [n, k]
  Encoding encoding;
  int width;
  ArrangeBlock arrange;

  int64_t n = channels->type().shape[0].offset();
  int64_t k = channels->type().shape[1].offset();
  int64_t count = (n + width - 1) / width;
  int64_t groups = (k + kGroupSize - 1) / kGroupSize;
  int64_t block_bytes = int64_t{width} * GroupBytes(encoding);
  int64_t scales_start = count * groups * block_bytes;
  int64_t bytes = scales_start + count * width * int64_t{sizeof(float)};

  QuantizedChannel Channel(const Bytes& source, int64_t index) const {
    if (index >= n) return {.groups = std::vector<QuantizedGroup>(groups)};
    const DType dtype = channels->type().dtype;
    const Block stored(dtype, 1, static_cast<int>(k));
    std::memcpy(stored.data(), &source.span[index * k * ByteSize(dtype)], k * ByteSize(dtype));
    const Block wide = Convert(stored, DType::kF32);
    return Quantize({wide.data<float>(), static_cast<size_t>(k)}, encoding);
  }

  void Write(const Bytes& source, int64_t panel, std::byte* to) const {
    std::vector<QuantizedChannel> quantized;
    for (int64_t index = panel * width; index < (panel + 1) * width; ++index) {
      const float scale = quantized.emplace_back(Channel(source, index)).scale;
      std::memcpy(to + scales_start + index * sizeof(scale), &scale, sizeof(scale));
    }
    std::vector<QuantizedGroup> block(width);
    for (int64_t group = 0; group < groups; ++group) {
      for (int i = 0; i < width; ++i) block[i] = quantized[i].groups[group];
      arrange(block, to + (panel * groups + group) * block_bytes);
    }
  }

  Bytes operator()() const {
    const Bytes source = channels->Read();
    const auto result = AllocateLarge(bytes);
    ShareAmongThreads(count, n * k, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) Write(source, panel, result.get());
    });
    return {{result.get(), static_cast<size_t>(bytes)}, result};
  }
};

}  // namespace

ConstantPtr QuantizedPanels(const ConstantPtr& weight, Encoding encoding, int width,
                            ArrangeBlock arrange) {
  // Most weights are the transposes of mapped ones, and then this copies nothing.
  const auto& [dtype, shape] = weight->type();
  const Shape transposed = {shape[1], shape[0]};
  const Position at = NewPosition(transposed);
  const Panels panels = {
      Evaluate({dtype, transposed}, {at, Load(0, dtype, {at[1], at[0]})}, {weight}), encoding,
      width, std::move(arrange)};
  return std::make_shared<const Constant>(TensorType{DType::kU8, {panels.bytes}}, panels);
}

}  // namespace hvm::ir
