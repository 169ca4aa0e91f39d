#include "compiler/lower/tables.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "compiler/toolchain/kernel_cache.h"
#include "schema/assembler.h"

namespace hvm::lower {
namespace {

constexpr size_t kDigitsInName = 8;

// The name depends on the kernel alone, not on its place in a model, so models share cache entries.
std::string EntryName(const codegen::Launch& launch) {
  std::string name = launch.kernel.name.empty() ? "kernel" : launch.kernel.name;
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return absl::StrCat(name, "_", toolchain::Digest({launch.source}).substr(0, kDigitsInName));
}

}  // namespace

ir::ConstantPtr AsStored(const ir::Value& value) {
  if (value.storage == ir::Storage::RowMajor(value.type)) return value.constant;
  ir::TensorType type{value.storage.dtype};
  for (const int axis : value.storage.order) type.shape.push_back(value.dim(axis));
  const ir::Position stored_at = ir::NewPosition(type.shape);
  ir::Position at(value.rank());
  for (int i = 0; i < value.rank(); ++i) at[value.storage.order[i]] = stored_at[i];
  const ir::Expr element = ir::Cast(ir::Load(0, value.dtype(), at), ir::ComputeType(type.dtype));
  return ir::Evaluate(type, {stored_at, element}, {value.constant});
}

int Tables::AddKernel(const codegen::Launch& launch) {
  schema::Kernel kernel = launch.kernel;
  if (!kernel.gemm) kernel.name = AddSource(launch);
  kernel.parameters.clear();
  for (const codegen::Argument& argument : launch.arguments) {
    kernel.parameters.push_back(KindOf(argument));
  }
  std::vector<schema::Kernel>& kernels = lowered_.program.kernels;
  const auto index = std::ranges::find(kernels, kernel) - kernels.begin();
  if (index == std::ssize(kernels)) kernels.push_back(std::move(kernel));
  return static_cast<int>(index);
}

const std::string& Tables::AddSource(const codegen::Launch& launch) {
  const auto [entry, is_new] = entry_of_source_.try_emplace(launch.source);
  std::string& name = entry->second;
  if (!is_new) return name;
  name = EntryName(launch);
  while (std::ranges::count(lowered_.sources, name, &toolchain::Source::name) != 0) name += '_';
  lowered_.sources.push_back({name, absl::StrCat("#define HVM_ENTRY ", name, "\n", launch.source)});
  return name;
}

int Tables::AddLaunch(schema::LaunchInfo info, schema::LaunchDetails details) {
  lowered_.details.launches.push_back(std::move(details));
  lowered_.program.launches.push_back(std::move(info));
  return static_cast<int>(lowered_.program.launches.size()) - 1;
}

int Tables::AddMessage(const std::string& text) {
  return schema::AddMessage(lowered_.program, text);
}

int Tables::AddWeight(const ir::Value& value) { return AddWeight(value, "", AsStored(value)); }

int Tables::AddWeight(const codegen::Packed& packed) {
  return AddWeight(*packed.source, packed.form, packed.constant);
}

int Tables::AddWeight(const ir::Value& source, const std::string& form, ir::ConstantPtr stored) {
  const WeightKey key = {source.constant.get(), source.storage.dtype, source.storage.order, form};
  const auto [entry, is_new] = weights_.try_emplace(key, static_cast<int>(weights_.size()));
  if (!is_new) return entry->second;

  std::string name = source.name.empty() ? absl::StrCat("constant ", entry->second) : source.name;
  if (!form.empty()) absl::StrAppend(&name, " (", form, ")");
  lowered_.program.weights.push_back({.name = std::move(name),
                                      .dtype = stored->type().dtype,
                                      .shape = ir::StaticShape(stored->type().shape).value()});
  lowered_.weights.push_back(std::move(stored));
  return entry->second;
}

}  // namespace hvm::lower
