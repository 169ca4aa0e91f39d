// The schedules of a decoder's recurrent layers.
#include <numeric>

#include "compiler/codegen/recurrent_views.h"
#include "compiler/ops/recurrent_layers.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {

Schedule ScheduleShortConv(const fusion::Fused& fused, const Registers& registers) {
  constexpr int64_t kTaskChannels = 1024;
  const codegen::ShortConvView view(fused);
  // No vector of the state may straddle pages.
  const int64_t aligned =
      std::gcd(std::gcd(view.channels, view.ShapeOf(ops::kSlotCache)[1].offset()),
               fused.root().attribute<int64_t>("offset"));
  Problem problem(fused);
  view.Describe(problem, codegen::Lanes(aligned, registers.lanes));
  problem.AddConstant("kTaskChannels", kTaskChannels);
  return problem.Finish({
      .header = "recurrent_layers.hpp",
      .call = "Convolve(problem, x, y)",
      .grid = {ir::CeilDiv(view.channels, kTaskChannels), view.Tiles(), 1},
      .description = "short convolution",
  });
}

Schedule ScheduleGatedScan(const fusion::Fused& fused, const Registers& registers) {
  const codegen::ScanView view(fused);
  Problem problem(fused);
  view.Describe(problem);
  problem.AddConstant("kLanes",
                      codegen::Lanes(std::gcd(view.key_size, view.value_size), registers.lanes));
  problem.AddRunReader("Q", view.ShapeOf(ops::kScanQueries), view.Operand(ops::kScanQueries));
  problem.AddRunReader("K", view.ShapeOf(ops::kScanKeys), view.Operand(ops::kScanKeys));
  problem.AddRunReader("V", view.ShapeOf(ops::kScanValues), view.Operand(ops::kScanValues));
  problem.AddRunWriter("Out", view.ShapeOf(ops::kScanValues), view.out);
  return problem.Finish({
      .header = "recurrent_layers.hpp",
      .call = "GatedScan<Problem>::Run(problem, x, y, scratch)",
      .grid = {view.heads, view.sequences, 1},
      .scratch_bytes = view.key_size * view.value_size * ByteSize(DType::kF32),
      .description = "scan, a task for each head",
  });
}

}  // namespace hvm::schedule::cpu
