#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

// Whole 16-byte vectors, unless each element is a reduction and there are too few to go round.
int ChooseLanes(const fusion::Fused& fused, const ir::Dim& count, const Gpu& gpu) {
  int lanes = std::min(8, 16 / ByteSize(fused.output().storage.dtype));
  const ir::Value& output = fused.output();
  // A group with an offer has another kernel for its smallest sizes.
  if (ir::Contains(fused.root().compute->body, ir::ExprNode::Kind::kReduce) &&
      !fused.group().offer) {
    while (lanes > 1 && ir::Typical(count) / lanes < int64_t{128} * gpu.multiprocessors) lanes /= 2;
  } else if (output.rank() > 0 &&
             ir::ProveMultiple(output.dim(output.storage.order.back()), lanes)) {
    return lanes;
  }
  // Vectors that straddle rows need an index and a load for each lane, and gain nothing by it.
  const auto reads_vectors = [&](int width) {
    const ir::Dim lane = ir::Dim::Variable("l", width);
    const ir::Dim first = ir::Dim::Variable("v", ir::CeilDiv(count, width)) * width;
    bool any = false;
    ir::ForEachPart(fused.Element(first + lane).value, [&](const ir::Expr& part) {
      if (part->kind != ir::ExprNode::Kind::kLoad) return;
      any = any || !ir::Mentions(ir::Isolate(part->position[0], *lane.atom()).rest, lane);
    });
    return any;
  };
  while (lanes > 1 && !reads_vectors(lanes)) lanes /= 2;
  return lanes;
}

}  // namespace

Schedule ScheduleElementwise(const fusion::Fused& fused, const Gpu& gpu) {
  const ir::Dim count = ir::ElementCount(fused.output().shape());
  const int lanes = ChooseLanes(fused, count, gpu);
  const bool whole = ir::ProveMultiple(count, lanes);
  const int threads = ir::Typical(count) / lanes < int64_t{128} * gpu.multiprocessors ? 64 : 128;
  const auto write = [&](const ir::Position& at) { return fused.Element(at[0]); };

  codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
  writer.AddConstant("kThreads", threads);
  writer.AddConstant("kLanes", lanes);
  writer.AddConstant("kWhole", whole ? 1 : 0);
  writer.AddSize("Count", count);
  writer.AddWriter("Write", {{count}, lanes}, write);
  if (!whole) writer.AddWriter("WriteOne", {{count}}, write);

  Schedule schedule;
  Launch launch =
      FinishLaunch(writer, "elementwise.cuh", "Elementwise(problem)",
                   {ir::CeilDiv(count, int64_t{threads} * lanes), threads}, gpu, schedule);
  launch.description = absl::StrCat("elementwise x", lanes);
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

}  // namespace hvm::schedule::cuda
