#include "compiler/ir/constant.h"

#include <cstring>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "compiler/ir/evaluator/block.h"
#include "compiler/ir/graph.h"

namespace hvm::ir {
namespace {

// Enough for a bias or a norm's parameters, which several pending weights may be computed from.
constexpr int64_t kMaxKeptBytes = 64 << 10;

std::function<Bytes()> Remembered(std::function<Bytes()> produce) {
  struct Memo {
    std::mutex mutex;
    std::optional<Bytes> bytes;
  };
  return [memo = std::make_shared<Memo>(), produce = std::move(produce)] {
    const std::lock_guard lock(memo->mutex);
    if (!memo->bytes) memo->bytes = produce();
    return *memo->bytes;
  };
}

void CheckSize(const TensorType& type, int64_t found, int64_t expected, const char* unit) {
  if (found == expected) return;
  throw GraphError("a constant of type " + ToString(type) + " has " + std::to_string(found) + " " +
                   unit + ", expected " + std::to_string(expected));
}

}  // namespace

Bytes Bytes::Own(std::vector<std::byte> bytes) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return {*owner, owner};
}

Constant::Constant(TensorType type, Bytes bytes) : type_(std::move(type)) {
  CheckSize(type_, std::ssize(bytes.span), count() * ByteSize(type_.dtype), "bytes");
  produce_ = [bytes = std::move(bytes)] { return bytes; };
}

Constant::Constant(TensorType type, std::function<Bytes()> produce,
                   std::optional<Permutation> permutation)
    : type_(std::move(type)), produce_(std::move(produce)), permutation_(std::move(permutation)) {
  if (count() * ByteSize(type_.dtype) <= kMaxKeptBytes) produce_ = Remembered(std::move(produce_));
}

int64_t Constant::count() const {
  const std::optional<int64_t> count = ElementCount(type_.shape).constant();
  if (!count) throw GraphError("a constant cannot have the symbolic type " + ToString(type_));
  return *count;
}

Bytes Constant::Read() const { return produce_(); }

std::vector<Expr> Constant::Elements() const {
  if (count() == 0) return {};
  const DType dtype = type_.dtype;
  const Bytes bytes = Read();
  const Block stored(dtype, 1, static_cast<int>(count()));
  std::memcpy(stored.data(), bytes.span.data(), bytes.span.size());
  const Block wide = Convert(stored, IsFloat(dtype) ? DType::kF64 : DType::kI64);
  std::vector<Expr> elements;
  for (int i = 0; i < wide.count(); ++i) {
    elements.push_back(IsFloat(dtype) ? Float(wide.data<double>()[i], ComputeType(dtype))
                                      : Integer(wide.data<int64_t>()[i], dtype));
  }
  return elements;
}

ConstantPtr MakeConstant(const TensorType& type, const std::vector<Expr>& elements) {
  const size_t size = ByteSize(type.dtype);
  std::vector<std::byte> bytes(elements.size() * size);
  for (size_t i = 0; i < elements.size(); ++i) {
    std::memcpy(&bytes[i * size], Convert(Block(elements[i]), type.dtype).data(), size);
  }
  return std::make_shared<const Constant>(type, Bytes::Own(std::move(bytes)));
}

}  // namespace hvm::ir
