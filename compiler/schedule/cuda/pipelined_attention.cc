#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

struct AttentionRing {
  int warpgroups;
  int keys;  // In a stage.
  int resident;
  int stages = 6;

  int threads() const { return 128 * warpgroups; }
  int64_t queries() const { return int64_t{64} * warpgroups; }
};

struct PipelinedAttention {
  // Two are in use while a third is filled.
  static constexpr int kMinStages = 3;

  const fusion::Fused& fused;
  Gpu gpu;
  fusion::AttentionView view;
  DType element;

  static int64_t InSlices(int64_t size) { return CeilDiv(size, 16) * 16; }
  static int64_t PanelBytes(int64_t size) { return CeilDiv(size, 64) * 128; }

  ir::Shape Extents(const ir::Dim& rows, const ir::Dim& columns) const {
    return {view.batches, view.heads, rows, columns};
  }

  bool Suits() const {
    const auto is_copied = [&](const fusion::Reader& read, int64_t size) {
      return size > 0 &&
             codegen::AddressableAs(fused, {Extents(view.keys, size), 8}, read) == element;
    };
    return gpu.warpgroup_mma && IsHalf(element) && view.scale > 0 &&
           is_copied(view.k, view.head_size) && is_copied(view.v, view.value_size);
  }

  // For each score that a thread holds, how many values of the bias it loads.
  double BiasLoads() const {
    if (!view.bias) return 0;
    const ir::Position at = ir::NewPosition(Extents(view.queries, view.keys));
    bool by_query = false;
    ir::ForEachPart(view.bias(at), [&](const ir::Expr& part) {
      by_query = by_query || (!part->position.empty() && ir::Mentions(part->position[0], at[2]));
    });
    return by_query ? 1 : 0.5;
  }

  int64_t SharedBytes(const AttentionRing& ring) const {
    const int64_t stage = ring.keys * (PanelBytes(view.head_size) + PanelBytes(view.value_size));
    return ring.queries() * PanelBytes(view.head_size) + ring.stages * (stage + 16);
  }

  std::vector<AttentionRing> Rings() const {
    std::vector<AttentionRing> rings;
    for (const int keys : {64, 128}) {
      // The scores, the last weights, the bias and the output.
      const auto registers = static_cast<int>(keys * (0.75 + BiasLoads() / 2)) +
                             static_cast<int>(InSlices(view.value_size) / 2) + 40;
      for (AttentionRing ring : std::initializer_list<AttentionRing>{{1, keys, 2},
                                                                     {1, keys, 3},
                                                                     {2, keys, 1},
                                                                     {2, keys, 2},
                                                                     {3, keys, 1},
                                                                     {4, keys, 1}}) {
        const auto fits = [&] {
          return registers <= 255 &&
                 gpu.Resident(ring.threads(), registers, SharedBytes(ring)) >= ring.resident;
        };
        while (ring.stages > kMinStages && !fits()) --ring.stages;
        if (fits()) rings.push_back(ring);
      }
    }
    return rings;
  }

  ir::Dim Blocks(const AttentionRing& ring) const {
    return view.batches * view.heads * ir::CeilDiv(view.queries, ring.queries());
  }

  // A multiprocessor's warpgroups share its tensor cores, its special function units and its path
  // to L2, and each has a chain of products and a softmax of its own.
  double Cycles(const AttentionRing& ring, const Point& point) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double blocks = std::ceil(real(At(Blocks(ring), point)) / gpu.multiprocessors);
    const double waves = std::max(std::ceil(blocks / ring.resident), 1.0);
    const double steps = real(At(ir::CeilDiv(view.keys, ring.keys), point));
    const double features = real(InSlices(view.head_size) + InSlices(view.value_size));
    const double products = ring.keys * features / 32;
    const double softmax = ring.keys * (4 + 3 * BiasLoads()) + 40;
    const double busy = std::max(ring.warpgroups * std::hypot(products, softmax), products * 2.6);
    const double step = std::hypot(blocks / waves * busy, products / 2 + softmax + 300);
    // Blocks that share a multiprocessor each fetch the keys.
    return 1200 + waves * (8500 + steps * step * (ring.resident > 1 ? 1.35 : 1.25));
  }

  Launch Build(const AttentionRing& ring, Schedule& schedule) const {
    const int bias_lanes = codegen::Lanes(view.keys, 2);
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    DescribeAttention(writer, fused, view, element);
    writer.AddConstant("kWarpgroups", ring.warpgroups);
    writer.AddConstant("kKeys", ring.keys);
    writer.AddConstant("kStages", ring.stages);
    writer.AddConstant("kWholeKeys", ir::ProveMultiple(view.keys, ring.keys) ? 1 : 0);
    writer.AddConstant("kBiasLanes", bias_lanes);
    if (view.bias) {
      writer.AddReader("ReadBias", {Extents(view.queries, view.keys), bias_lanes}, view.bias);
    }
    writer.AddWriter("Write", {Extents(view.queries, view.value_size), 2}, view.out);
    return FinishLaunch(writer, "attention/pipelined_attention.cuh",
                        "PipelinedAttention(problem).Run()",
                        {.blocks = Blocks(ring),
                         .threads = ring.threads(),
                         .shared_bytes = SharedBytes(ring),
                         .resident = ring.resident,
                         .spread = true},
                        gpu, schedule);
  }
};

}  // namespace

std::vector<Candidate> PipelinedAttentionCandidates(const fusion::Fused& fused, DType element,
                                                    const Point& point, const Gpu& gpu) {
  const auto problem = std::make_shared<const PipelinedAttention>(
      PipelinedAttention{fused, gpu, fusion::AttentionView(fused), element});
  std::vector<Candidate> list;
  if (!problem->Suits()) return list;
  for (const AttentionRing& ring : problem->Rings()) {
    list.push_back({absl::StrFormat("pipelined %dx%d, %d stages, %d resident", ring.queries(),
                                    ring.keys, ring.stages, ring.resident),
                    gpu.Microseconds(problem->Cycles(ring, point)),
                    [=](Schedule& schedule) { return problem->Build(ring, schedule); }});
  }
  return list;
}

}  // namespace hvm::schedule::cuda
