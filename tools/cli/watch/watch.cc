#include "tools/cli/watch/watch.h"

#include <algorithm>

#include "schema/base/status.h"
#include "vm/api/handles.h"

namespace hvm::cli {

absl::StatusOr<Catalog> CatalogOf(const Model& model) {
  const vm::Model& loaded = *model.handle()->model;
  return Catalog::Read(loaded.container(), loaded.program());
}

Model Watched(const Model& model, vm::Watcher& watcher) {
  return Model(vm::NewModel(vm::Model::Watched(model.handle()->model, watcher)));
}

bool HasState(const schema::Function& function) {
  return std::ranges::any_of(function.signature.inputs, &schema::TensorSpec::is_state);
}

Sizes SizesOfRun(const schema::Signature& signature, std::span<const vm::TensorView> inputs) {
  Sizes sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t axis = 0; axis < inputs[i].shape.size(); ++axis) {
      const std::string& text = signature.inputs[i].shape[axis].text;
      if (std::ranges::count(signature.symbols, text, &schema::Symbol::name) == 0) continue;
      sizes[text] = inputs[i].shape[axis];
    }
  }
  return sizes;
}

vm::Region Slice(const vm::Region& region, size_t begin, size_t end) {
  vm::Region slice = {.arena_bytes = region.arena_bytes, .may_overlap = region.may_overlap};
  for (vm::Command command : std::span(region.commands).subspan(begin, end - begin)) {
    const std::span<const vm::Argument> arguments = region.ArgumentsOf(command);
    command.first_argument = slice.arguments.size();
    slice.commands.push_back(command);
    slice.arguments.insert(slice.arguments.end(), arguments.begin(), arguments.end());
  }
  return slice;
}

absl::StatusOr<std::string> Download(const vm::WatchedRegion& watched, const vm::Argument& from,
                                     int64_t bytes) {
  std::string copy(bytes, '\0');
  if (bytes > 0) {
    HVM_RETURN_IF_ERROR(watched.queue.Copy(
        {reinterpret_cast<std::byte*>(copy.data()),
         reinterpret_cast<const std::byte*>(from.Resolve(watched.bases)), bytes}));
  }
  HVM_RETURN_IF_ERROR(watched.queue.Synchronize());
  return copy;
}

vm::Argument InputArgument(size_t input) {
  return {static_cast<vm::Slot>(vm::kFirstCallerSlot + input), 0};
}

}  // namespace hvm::cli
