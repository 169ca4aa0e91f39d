#include "compiler/weights/stack.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "compiler/ir/evaluator/bulk.h"
#include "compiler/weights/channels.h"

namespace hvm::weights {
namespace {

// A part this large is computed by several threads itself, and several at once would fill memory.
constexpr int64_t kLargePartBytes = int64_t{8} << 20;

using PartAt = std::function<ir::ConstantPtr(int64_t index)>;

ir::TensorType StackedType(int64_t count, ir::TensorType part) {
  part.shape.insert(part.shape.begin(), count);
  return part;
}

ir::Bytes ReadParts(int64_t count, int64_t part_bytes, const PartAt& part_at) {
  const auto whole = ir::AllocateLarge(count * part_bytes);
  const int64_t work = part_bytes < kLargePartBytes ? count * part_bytes : 0;
  ir::ShareAmongThreads(count, work, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::memcpy(whole.get() + i * part_bytes, part_at(i)->Read().span.data(), part_bytes);
    }
  });
  return {{whole.get(), static_cast<size_t>(count * part_bytes)}, whole};
}

struct StackedParts : ir::Constant {
  StackedParts(int64_t count, const ir::ConstantPtr& first, const PartAt& part_at)
      : Constant(StackedType(count, first->type()),
                 std::bind_front(ReadParts, count, first->count() * ByteSize(first->type().dtype),
                                 part_at)),
        first(first),
        part_at(part_at) {}

  ir::ConstantPtr first;
  PartAt part_at;
};

std::optional<Format> FormatOfPart(const ir::Constant& part) {
  const std::optional<Channels> channels = ChannelsOf(part);
  return channels ? std::optional(channels->format) : std::nullopt;
}

}  // namespace

bool AreAlike(const ir::Constant& a, const ir::Constant& b) {
  return a.type() == b.type() && FormatOfPart(a) == FormatOfPart(b);
}

ir::ConstantPtr Stack(std::vector<ir::ConstantPtr> parts) {
  if (!std::ranges::all_of(parts, [&](auto& part) { return AreAlike(*part, *parts.front()); })) {
    for (ir::ConstantPtr& part : parts) part = WithChannels(part, std::nullopt);
  }
  const auto all = std::make_shared<const std::vector<ir::ConstantPtr>>(std::move(parts));
  return std::make_shared<const StackedParts>(std::ssize(*all), all->front(),
                                              [all](int64_t i) { return (*all)[i]; });
}

std::vector<ir::ConstantPtr> PartsOf(const ir::Constant& stack) {
  std::vector<ir::ConstantPtr> parts;
  for (int64_t i = 0; i < stack.type().shape.front().offset(); ++i) {
    parts.push_back(dynamic_cast<const StackedParts&>(stack).part_at(i));
  }
  return parts;
}

ir::ConstantPtr FirstPart(const ir::ConstantPtr& weight) {
  const auto* stack = dynamic_cast<const StackedParts*>(weight.get());
  return stack != nullptr ? stack->first : weight;
}

ir::ConstantPtr EachPart(const ir::ConstantPtr& weight, const ChangePart& change) {
  const auto stack = std::dynamic_pointer_cast<const StackedParts>(weight);
  if (!stack) return change(weight);
  return std::make_shared<const StackedParts>(
      stack->type().shape.front().offset(), change(stack->first),
      [stack, change](int64_t i) { return change(stack->part_at(i)); });
}

}  // namespace hvm::weights
