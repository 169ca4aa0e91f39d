#include "compiler/ops/recurrence.h"

#include <array>

#include "absl/strings/str_format.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

// How a state's units are dealt out, in tiles of eight.
struct UnitLayout {
  static constexpr int64_t kMaxWarps = 16;

  // A block's barrier is quicker than a cluster's, so a cluster takes only what one block cannot.
  // Its blocks are small, which leaves each thread the registers for its weights.
  UnitLayout(int64_t size, const Gpu& gpu) : rounds(CeilDiv(size, 32)) {
    const int64_t all = 4 * rounds;
    if (gpu.clusters && all > kMaxWarps) {
      while (cluster < kMaxCluster && all > cluster * kMaxWarps / 2) cluster *= 2;
    }
    tiles = CeilDiv(all, cluster * kMaxWarps);
    warps = CeilDiv(all, cluster * tiles);
  }

  int64_t rounds;  // Of 32 along K.
  int64_t cluster = 1;
  int64_t warps;
  int64_t tiles;  // For each warp.
};

Packed PackFragments(const ir::Value& weights, DType element, const UnitLayout& layout) {
  const ir::Dim& size = weights.dim(1);
  const ir::Shape shape = {weights.dim(0),
                           layout.cluster * layout.warps * layout.tiles,
                           layout.rounds,
                           weights.dim(2) / size,
                           32,
                           8};
  const ir::Position at = ir::NewPosition(shape);
  const ir::Dim unit = at[1] * 8 + at[4] / 4;
  const ir::Dim k = at[2] * 32 + at[5] / 2 * 8 + at[4] % 4 * 2 + at[5] % 2;
  const ir::Expr value =
      ir::If(ir::InRange(unit, size) & ir::InRange(k, size),
             ir::Load(0, weights.dtype(), {at[0], k, at[3] * size + unit}), ir::Float(0));
  return {&weights, "fragments of units",
          ir::Evaluate({element, shape}, {at, value}, {weights.constant})};
}

}  // namespace

Schedule ScheduleRecurrence(const fusion::Fused& fused, const Gpu& gpu) {
  constexpr std::array kCells = {"RnnCell", "GruCell", "LstmCell"};
  const ir::Node& root = fused.root();
  const ir::Value& states = *root.result();
  const ir::Value& weights = *root.operands[ops::kRecurrentWeights];
  const DType element = weights.storage.dtype;
  const int64_t size = states.dim(4).offset();
  const UnitLayout layout(size, gpu);
  const auto threads = static_cast<int>(32 * layout.warps);
  // Each gate takes its weights, its bias, its sums, and this step's and the next one's input.
  const int64_t registers =
      layout.tiles * weights.dim(2).offset() / size * (4 * layout.rounds + 10) + 32;
  const bool held = registers < 256 && gpu.Resident(threads, static_cast<int>(registers), 0) > 0;

  codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
  writer.AddType("Element", codegen::TypeName(element));
  writer.AddType("Cell", kCells.at(root.attribute<int64_t>("cell")));
  writer.AddConstant("kSize", size);
  writer.AddConstant("kKept", states.dim(0).offset());
  writer.AddConstant("kDirections", states.dim(2).offset());
  writer.AddConstant("kReversed", root.attribute<int64_t>("reversed"));
  writer.AddConstant("kCluster", layout.cluster);
  writer.AddConstant("kWarps", layout.warps);
  writer.AddConstant("kTiles", layout.tiles);
  writer.AddConstant("kHeld", held ? 1 : 0);
  writer.AddSize("Steps", states.dim(1));
  writer.AddSize("Rows", states.dim(3));
  writer.AddPointer("weight", element, PackFragments(weights, element, layout));
  const auto add = [&](const char* name, int operand, int lanes) {
    writer.AddReader(name, {root.operands[operand]->shape(), lanes},
                     [&](const ir::Position& at) { return fused.Operand(operand, at); });
  };
  add("Input", ops::kRecurrentInputs, 2);
  add("Bias", ops::kRecurrentBias, 2);
  add("Initial", ops::kRecurrentInitial, 2);
  add("Active", ops::kRecurrentActive, 1);
  writer.AddWriter("Write", {states.shape(), 2},
                   [&](const ir::Position& at) { return fused.Epilogue(at); });

  Schedule schedule;
  const ir::Dim clusters =
      states.dim(2) * ir::CeilDiv(states.dim(3), 16) * ir::Min(states.dim(1), 1);
  Launch launch =
      FinishLaunch(writer, "recurrence.cuh", "Recurrence(problem).Run()",
                   {.blocks = clusters * layout.cluster,
                    .threads = threads,
                    .shared_bytes = int64_t{2} * 16 * FlashRowBytes(32 * layout.rounds, element),
                    .cluster = static_cast<int>(layout.cluster),
                    .spread = true},
                   gpu, schedule);
  launch.description = absl::StrFormat("recurrence, %d x %d warps%s", layout.cluster, layout.warps,
                                       held ? ", weights in registers" : "");
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

}  // namespace hvm::schedule::cuda
