#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/matmul/gemv.h"
#include "compiler/schedule/cuda/matmul/packed_weight.h"
#include "compiler/schedule/cuda/matmul/tile.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

struct Matmul {
  const fusion::Fused& fused;
  Gpu gpu;
  fusion::MatmulView view;
  DType element;
  bool addressable = codegen::AddressableAs(fused, {{view.batches, view.m, view.k}, Step() / 8},
                                            view.a) == element;
  bool padded = ir::Contains(view.a(ir::NewPosition({view.batches, view.m, view.k})),
                             ir::ExprNode::Kind::kIf);

  int Step() const { return kStepBytes / ByteSize(element); }

  MatmulSizes SizesAt(const Point& point) const {
    return {element,
            At(view.batches, point),
            At(view.m, point),
            At(view.n, point),
            At(ir::CeilDiv(view.k, Step()), point),
            view.k.constant().has_value(),
            view.weight != nullptr,
            addressable,
            padded};
  }

  void AddB(codegen::ProblemWriter& writer) const {
    writer.AddConstant("kPacked", view.weight != nullptr ? 1 : 0);
    if (view.weight != nullptr) {
      writer.AddPointer("weight", element,
                        PackSteps(*view.weight, element, gpu.tf32 && element == DType::kF32));
      return;
    }
    const ir::Shape extents = {view.batches, view.n, view.k};
    const auto read = [&](const ir::Position& at) { return view.b({at[0], at[2], at[1]}); };
    const bool along_k = codegen::AddressableAs(fused, {extents, Step() / 8}, read).has_value();
    writer.AddConstant("kDownB", along_k ? 0 : 1);
    AddTileReader(writer, fused, "ReadB", extents, read, element);
  }

  Launch Build(const MatmulTile& tile, Schedule& schedule) const {
    // Narrower vectors, where whole ones would leave threads without a part in the epilogue.
    const auto share = static_cast<unsigned>(tile.m * tile.n / tile.splits / tile.threads());
    const int lanes = codegen::Lanes(
        view.n, tile.teams > 0 ? 8 : static_cast<int>(std::clamp(std::bit_ceil(share), 2U, 8U)));
    codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
    writer.AddType("Element", codegen::TypeName(element));
    writer.AddConstant("kCore", static_cast<int>(tile.core));
    writer.AddConstant("kTileM", tile.m);
    writer.AddConstant("kTileN", tile.n);
    writer.AddConstant("kWarpsM", tile.warps_m);
    writer.AddConstant("kWarpsN", tile.warps_n);
    writer.AddConstant("kWarpsK", tile.warps_k);
    writer.AddConstant("kFeeders", tile.feeders());
    writer.AddConstant("kSplits", tile.splits);
    writer.AddConstant("kStages", tile.stages);
    writer.AddConstant("kDepth", tile.depth);
    const bool fits = tile.teams == 0 && ir::ProveLessEqual(view.k, int64_t{Step()} * tile.depth *
                                                                        tile.stages * tile.splits);
    writer.AddConstant("kRefills", fits ? 0 : 1);
    writer.AddConstant("kLanes", lanes);
    writer.AddConstant("kWholeM", ir::ProveMultiple(view.m, tile.m) ? 1 : 0);
    writer.AddConstant("kWholeN", ir::ProveMultiple(view.n, tile.n) ? 1 : 0);
    writer.AddConstant("kWholeK", ir::ProveMultiple(view.k, Step()) ? 1 : 0);
    writer.AddSize("Batches", view.batches);
    writer.AddSize("M", view.m);
    writer.AddSize("N", view.n);
    writer.AddSize("K", view.k);
    AddTileReader(writer, fused, "ReadA", {view.batches, view.m, view.k}, view.a, element);
    AddB(writer);
    writer.AddWriter("Write", {{view.batches, view.m, view.n}, lanes}, view.c);
    const ir::Dim tiles = view.batches * ir::CeilDiv(view.m, tile.m) * ir::CeilDiv(view.n, tile.n);
    if (tile.teams > 0) {
      const ir::Dim blocks = ir::Min(tiles, gpu.multiprocessors);
      writer.AddConstant("kTeams", tile.teams);
      writer.AddField("blocks", blocks);
      return FinishLaunch(writer, "matmul/persistent_matmul.cuh", "PersistentMatmul(problem).Run()",
                          {blocks, tile.threads(), tile.SharedBytes()}, gpu, schedule);
    }
    return FinishLaunch(writer, "matmul/matmul.cuh", "Matmul(problem).Run()",
                        {tiles * tile.splits, tile.threads(), tile.SharedBytes(),
                         tile.Resident(gpu), tile.splits, /*spread=*/true},
                        gpu, schedule);
  }
};

}  // namespace

Space MatmulSpace(const fusion::Fused& fused, const Gpu& gpu) {
  const DType element = gpu.mma ? CommonElement(fused, {0, 1}) : DType::kF32;
  const auto problem =
      std::make_shared<const Matmul>(Matmul{fused, gpu, fusion::MatmulView(fused), element});
  const auto candidates = [problem](const Point& point) {
    const MatmulSizes sizes = problem->SizesAt(point);
    const ThinWeights weights = {.element = problem->element,
                                 .describe = [problem](auto& writer) { problem->AddB(writer); }};
    std::vector<Candidate> list = ThinCandidates(problem->fused, weights, point, problem->gpu);
    std::ranges::move(NormedCandidates(problem->fused, weights, point, problem->gpu),
                      std::back_inserter(list));
    for (const MatmulTile& tile : MatmulTiles(sizes, problem->gpu)) {
      list.push_back({tile.Name(), EstimateCycles(tile, sizes, problem->gpu),
                      [=](Schedule& schedule) { return problem->Build(tile, schedule); }});
    }
    return list;
  };
  const fusion::MatmulView& view = problem->view;
  // Several waves of large tiles, and enough rows that the weights no longer set the pace.
  const int64_t ample =
      std::max(int64_t{128} * 128 * 4 * gpu.multiprocessors, 2048 * ir::Typical(view.n));
  return {view.batches * view.m * view.n, ample, candidates};
}

}  // namespace hvm::schedule::cuda
