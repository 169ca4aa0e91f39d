#include "compiler/codegen/recurrent_views.h"

#include "compiler/ops/recurrent_layers.h"
#include "schema/step.h"

namespace hvm::codegen {
namespace {

// At least as many as a convolution keeps, so that only a sequence's first tile reads its state.
constexpr int64_t kConvTileTokens = 8;

}  // namespace

SlotView::SlotView(const fusion::Fused& fused, int end)
    : fused(fused),
      end(end),
      ragged(std::ssize(fused.root().operands) > end + 2),
      tokens(fused.root().result()->dim(0)),
      sequences(ragged ? ShapeOf(end)[0] : tokens),
      out([&fused](const ir::Position& at) { return fused.Epilogue(at); }) {}

fusion::Reader SlotView::Operand(int index) const {
  return [&fused = fused, index](const ir::Position& at) { return fused.Operand(index, at); };
}

void SlotView::AddSlots(ProblemWriter& writer) const {
  namespace decoder = schema::decoder;
  const ir::Value& cache = *fused.root().operands[ops::kSlotCache];
  writer.AddConstant("kRagged", ragged ? 1 : 0);
  writer.AddConstant("kPageFloats", cache.dim(1).offset());
  writer.AddConstant("kSlotPages", ShapeOf(end)[1].offset() / decoder::kSlots);
  writer.AddConstant("kOrigin", decoder::kOrigin);
  writer.AddConstant("kDestination", decoder::kDestination);
  writer.AddConstant("kFirstSnapshot", decoder::kFirstSnapshot);
  writer.AddConstant("kSnapshots", decoder::kMaxSnapshots);
  writer.AddPointer("cache", DType::kF32, Stored{&cache});
  writer.AddField("offset", fused.root().attribute<int64_t>("offset"));
  writer.AddSize("Tokens", tokens);
  writer.AddSize("Sequences", sequences);
  writer.AddSize("Pages", cache.dim(0));
  writer.AddReader("Page", {ShapeOf(end)}, Operand(end));
  writer.AddReader("SnapshotTokens", {ShapeOf(end + 1)}, Operand(end + 1));
  if (ragged) writer.AddReader("Start", {ShapeOf(end + 2)}, Operand(end + 2));
}

ShortConvView::ShortConvView(const fusion::Fused& fused)
    : SlotView(fused, ops::kConvEnd), channels(ShapeOf(ops::kConvTaps)[1].offset()) {}

void ShortConvView::Describe(ProblemWriter& writer, int lanes) const {
  AddSlots(writer);
  writer.AddConstant("kChannels", channels);
  writer.AddConstant("kTaps", ShapeOf(ops::kConvTaps)[0].offset());
  writer.AddConstant("kLanes", lanes);
  writer.AddConstant("kTileTokens", ragged ? kConvTileTokens : 1);
  writer.AddSize("Tiles", Tiles());
  writer.AddReader("ReadX", {{tokens, channels}, lanes}, Operand(ops::kConvInputs));
  writer.AddReader("ReadTap", {ShapeOf(ops::kConvTaps), lanes}, Operand(ops::kConvTaps));
  writer.AddWriter("Write", {{tokens, channels}, lanes}, out);
}

ir::Dim ShortConvView::Tiles() const {
  return ragged ? tokens / kConvTileTokens + sequences : sequences;
}

ScanView::ScanView(const fusion::Fused& fused)
    : SlotView(fused, ops::kScanEnd),
      heads(ShapeOf(ops::kScanValues)[1].offset()),
      key_size(ShapeOf(ops::kScanKeys)[2].offset()),
      value_size(ShapeOf(ops::kScanValues)[2].offset()) {}

void ScanView::Describe(ProblemWriter& writer) const {
  const ir::Node& root = fused.root();
  AddSlots(writer);
  writer.AddConstant("kHeads", heads);
  writer.AddConstant("kGroup", heads / ShapeOf(ops::kScanKeys)[1].offset());
  writer.AddConstant("kKeySize", key_size);
  writer.AddConstant("kValueSize", value_size);
  writer.AddConstant("kDeltaRule", root.attribute<int64_t>("delta_rule"));
  writer.AddReal("kScale", root.attribute<double>("scale"));
  writer.AddReal("kKeyEpsilon", root.attribute<double>("key_epsilon"));
  writer.AddReal("kHeadEpsilon", root.attribute<double>("head_epsilon"));
  writer.AddReader("LogDecay", {{tokens, heads}}, Operand(ops::kScanLogDecay));
  writer.AddReader("Rate", {{tokens, heads}}, Operand(ops::kScanRate));
}

}  // namespace hvm::codegen
