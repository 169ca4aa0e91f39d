#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/lower/describe.h"
#include "compiler/lower/emitter.h"

namespace hvm::lower {
namespace {

using schema::Register;

// Visits a kernel's argument to give its register. Only tensors that were written have an origin.
struct ArgumentEmitter {
  Emitter& out;
  const Tensors& tensors;
  const std::vector<Register>& scratch;

  Tensor operator()(const codegen::Stored& stored) const {
    if (stored.value->constant) return EmitWeight(out, out.tables.AddWeight(*stored.value));
    return tensors.at(stored.value);
  }
  Tensor operator()(const codegen::Packed& packed) const {
    return EmitWeight(out, out.tables.AddWeight(packed));
  }
  Tensor operator()(const codegen::Scratch& buffer) const { return {scratch.at(buffer.index)}; }
  Tensor operator()(const codegen::StatusWord& /*word*/) const { return {out.code.Status()}; }
  Tensor operator()(const codegen::ErrorCode& error) const {
    return {out.code.Const(1 + out.tables.AddMessage(error.message))};
  }
  Tensor operator()(const codegen::Size& size) const { return {out.dims.Emit(size.value)}; }
};

// Returns the origin of what the variant's last launch writes.
std::string EmitVariant(const codegen::Variant& variant, Describer& describer,
                        const ArgumentEmitter& emit_argument) {
  Emitter& out = emit_argument.out;
  std::string origin;
  for (const codegen::Launch& launch : variant.launches) {
    const int kernel = out.tables.AddKernel(launch);
    std::vector<Register> arguments;
    std::vector<std::string> origins;
    for (const codegen::Argument& argument : launch.arguments) {
      const Tensor tensor = std::visit(emit_argument, argument);
      arguments.push_back(tensor.memory);
      origins.push_back(tensor.origin);
    }
    const auto& [x, y, z] = launch.grid;
    const std::array<Register, 3> grid = {out.dims.Emit(x), out.dims.Emit(y), out.dims.Emit(z)};
    auto [info, details] = describer.Describe(variant, launch, origin, origins);
    info.kernel = kernel;
    const int index = out.tables.AddLaunch(std::move(info), std::move(details));
    out.code.Launch(kernel, index, grid, arguments);
    origin = absl::StrCat("@", index);
  }
  return origin;
}

Register EmitTest(Emitter& out, const codegen::Variant& variant) {
  const Register size = out.dims.Emit(variant.size);
  return out.dims.Emit(schema::Opcode::kLessEqual, size, out.code.Const(variant.limit));
}

void EmitSizes(Emitter& out, const codegen::Variant& variant) {
  for (const codegen::Launch& launch : variant.launches) {
    for (const ir::Dim& extent : launch.grid) out.dims.Emit(extent);
    for (const codegen::Argument& argument : launch.arguments) {
      if (const auto* size = std::get_if<codegen::Size>(&argument)) out.dims.Emit(size->value);
    }
  }
}

// The variants that some shape in the symbols' ranges may choose. The others are never compiled.
std::vector<const codegen::Variant*> Reachable(const std::vector<codegen::Variant>& variants) {
  std::vector<const codegen::Variant*> reachable;
  for (const codegen::Variant& variant : variants) {
    if (&variant != &variants.back() && ir::ProveLess(variant.limit, variant.size)) continue;
    reachable.push_back(&variant);
    if (ir::ProveLessEqual(variant.size, variant.limit)) break;
  }
  return reachable;
}

}  // namespace

Tensor EmitWeight(Emitter& out, int weight) {
  return {out.code.Weight(weight), out.tables.program().weights[weight].name};
}

void EmitKernels(Emitter& out, const Step& step, const std::vector<Register>& scratch,
                 Tensors& tensors) {
  const std::vector<const codegen::Variant*> variants = Reachable(step.schedule.variants);
  // All arithmetic comes before the branches, so that it holds on every path and later steps, such
  // as the same one in the next layer, share it.
  for (const codegen::Variant* variant : variants) {
    if (variant != variants.back()) EmitTest(out, *variant);
    EmitSizes(out, *variant);
  }

  Describer describer(step);
  std::optional<std::string> typical_origin;
  const schema::Label done = out.code.NewLabel();
  for (const codegen::Variant* variant : variants) {
    const bool is_last = variant == variants.back();
    const schema::Label next = out.code.NewLabel();
    if (!is_last) {
      const schema::Label chosen = out.code.NewLabel();
      out.code.Branch(EmitTest(out, *variant), chosen, next);
      out.code.Place(chosen);
    }
    const std::string origin = EmitVariant(*variant, describer, {out, tensors, scratch});
    // A variant may have no launch, and then names none.
    if (!typical_origin && !origin.empty() &&
        (is_last || ir::Typical(variant->size) <= variant->limit)) {
      typical_origin = origin;
    }
    if (!is_last) out.code.Jump(done);
    out.code.Place(next);
  }
  out.code.Place(done);
  for (const ir::Value* output : step.group.outputs) {
    tensors.at(output).origin = typical_origin.value_or("");
  }
}

}  // namespace hvm::lower
