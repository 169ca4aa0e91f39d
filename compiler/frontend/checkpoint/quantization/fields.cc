#include "compiler/frontend/checkpoint/quantization/fields.h"

#include <memory>

#include "compiler/ir/evaluator/bulk.h"

namespace hvm::hf {
namespace {

void UnpackRow(const uint8_t* from, Fields fields, uint8_t* to) {
  const auto code = [=](int field) {
    const int value = (field & ((1 << fields.bits) - 1)) - fields.less;
    return static_cast<uint8_t>(value & ((1 << fields.kept_bits) - 1));
  };
  int64_t i = 0;
  if (fields.bits == 4 && !fields.is_interleaved) {  // By far the commonest.
    for (; i + 1 < fields.count; i += 2) {
      const int pair = from[i / 2];
      to[i] = code(pair);
      to[i + 1] = code(pair >> 4);
    }
  }
  for (; i < fields.count; ++i) {
    const int64_t place = fields.is_interleaved ? (i & ~7) | (i & 1) << 2 | (i & 7) >> 1 : i;
    const int64_t first = place * fields.bits;
    const int64_t last = first + fields.bits - 1;
    to[i] = code((from[first >> 3] | from[last >> 3] << 8) >> (first & 7));
  }
}

}  // namespace

ir::ConstantPtr Unpacked(const ir::ConstantPtr& packed, const Fields& fields) {
  const int64_t rows = packed->type().shape[0].offset();
  const auto unpack = [=] {
    const ir::Bytes bytes = packed->Read();
    const size_t row_bytes = bytes.span.size() / rows;
    const auto result = ir::AllocateLarge(rows * fields.count);
    ir::ShareAmongThreads(rows, rows * fields.count, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        UnpackRow(reinterpret_cast<const uint8_t*>(&bytes.span[row * row_bytes]), fields,
                  reinterpret_cast<uint8_t*>(&result[row * fields.count]));
      }
    });
    return ir::Bytes{{result.get(), static_cast<size_t>(rows * fields.count)}, result};
  };
  return std::make_shared<const ir::Constant>(ir::TensorType{DType::kU8, {rows, fields.count}},
                                              unpack);
}

}  // namespace hvm::hf
