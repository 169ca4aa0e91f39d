#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/sequence.h"
#include "compiler/ops/constants.h"

namespace hvm::onnx {
namespace {

Results SequenceEmpty(Call& call) {
  return call.Hold({call.graph(), call.Type("dtype", DType::kF32), {}});
}

Results SequenceConstruct(Call& call) {
  return call.Hold({call.graph(), call.Input(0)->dtype(), call.Inputs()});
}

Results SplitToSequence(Call& call) {
  ir::Value* x = call.Input(0);
  const int axis = call.Axis("axis", 0, x->rank());
  const bool keep = call.Flag("keepdims", true);
  ir::Value* split = call.OptionalInput(1);
  if (!split) return call.Hold(Sequence::Split(x, axis, 1, keep));
  if (split->rank() == 0)
    return call.Hold(Sequence::Split(x, axis, call.OneDim(1, "split"), /*keep=*/true));
  RequireRank(split, 1, "split");
  return call.Hold(Sequence::Split(x, axis, split));
}

Results SequenceLength(Call& call) {
  return ops::FromDim(call.graph(), call.SequenceInput(0).length());
}

Results SequenceAt(Call& call) { return call.SequenceInput(0).At(call.OneDim(1, "position")); }

Results SequenceInsert(Call& call) {
  const Sequence& sequence = call.SequenceInput(0);
  const ir::Dim position = call.OptionalInput(2) ? call.OneDim(2, "position") : sequence.length();
  return call.Hold(sequence.Insert(call.Input(1), position));
}

Results SequenceErase(Call& call) {
  return call.Hold(
      call.SequenceInput(0).Erase(call.OptionalInput(1) ? call.OneDim(1, "position") : -1));
}

Results ConcatFromSequence(Call& call) {
  const Sequence& sequence = call.SequenceInput(0);
  const int64_t axis = call.Int("axis");
  return call.Flag("new_axis") ? sequence.Stack(axis) : sequence.Concat(axis);
}

}  // namespace

Rows SequenceRows() {
  constexpr const char* kAtEnd =
      "Only at the end, unless the length and the position are constants.";
  return {
      {"ConcatFromSequence", ConcatFromSequence}, {"SequenceAt", SequenceAt},
      {"SequenceConstruct", SequenceConstruct},   {"SequenceEmpty", SequenceEmpty},
      {"SequenceErase", SequenceErase, kAtEnd},   {"SequenceInsert", SequenceInsert, kAtEnd},
      {"SequenceLength", SequenceLength},         {"SplitToSequence", SplitToSequence},
  };
}

}  // namespace hvm::onnx
