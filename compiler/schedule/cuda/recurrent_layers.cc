// A decoder's recurrent layers. Their time depends on lengths that are data, so rules choose.
#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/codegen/recurrent_views.h"
#include "compiler/kernels/cuda/scan/layouts.hpp"
#include "compiler/ops/recurrent_layers.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

using ops::kScanKeys;
using ops::kScanQueries;
using ops::kScanValues;

// 0 if the operands do not suit chunked_scan.cuh. More warps share the tiles of Q and K.
int ChunkedScanWarps(const codegen::ScanView& view, DType element, const Gpu& gpu) {
  constexpr int kChunk = kernel::layout::kScanChunk;
  if (!view.ragged || !gpu.mma || !IsHalf(element) || view.key_size % kChunk != 0) return 0;
  for (const int warps : {4, 2, 1}) {
    const int bytes = kernel::layout::OfScan(warps, static_cast<int>(view.key_size)).end;
    if (view.value_size % (int64_t{warps} * kChunk) == 0 && bytes <= gpu.shared_limit) return warps;
  }
  return 0;
}

Launch BuildChunkedScan(const codegen::ScanView& view, DType element, int warps, const Gpu& gpu,
                        Schedule& schedule) {
  codegen::ProblemWriter writer(view.fused, codegen::IndexWidth::kNarrow);
  view.Describe(writer);
  writer.AddType("Element", codegen::TypeName(element));
  writer.AddConstant("kWarps", warps);
  for (const auto& [name, operand] :
       {std::pair("ReadQ", kScanQueries), std::pair("ReadK", kScanKeys),
        std::pair("ReadV", kScanValues)}) {
    AddTileReader(writer, view.fused, name, view.ShapeOf(operand), view.Operand(operand), element);
  }
  writer.AddWriter("Write", {view.ShapeOf(kScanValues), 8}, view.out);
  const int64_t parts = view.value_size / kernel::layout::kScanChunk / warps;
  Launch launch = FinishLaunch(
      writer, "scan/chunked_scan.cuh", "ChunkedScan<Problem>::Run(problem)",
      {.blocks = view.sequences * view.heads * parts,
       .threads = 32 * warps,
       .shared_bytes = kernel::layout::OfScan(warps, static_cast<int>(view.key_size)).end},
      gpu, schedule);
  launch.description = absl::StrFormat("chunked scan, %d blocks of %d warps a head", parts, warps);
  return launch;
}

// A decoding step is bound by memory, so a block takes a whole head and asks for all of it at once.
// A prompt is bound by each token's arithmetic, so it spreads a head over more multiprocessors.
Launch BuildTokenScan(const codegen::ScanView& view, const Gpu& gpu, Schedule& schedule) {
  constexpr int64_t kPromptThreads = 128;
  const int64_t key_lanes = std::gcd(view.key_size / 4, view.key_size > 128 ? 16 : 8);
  const int rows = view.ragged ? 2 : 4;
  const int64_t for_head = CeilDiv(view.value_size / rows * key_lanes, 32) * 32;
  const auto threads =
      static_cast<int>(view.ragged ? std::min(for_head, kPromptThreads) : for_head);
  const int64_t parts = CeilDiv(for_head, threads);

  codegen::ProblemWriter writer(view.fused, codegen::IndexWidth::kNarrow);
  view.Describe(writer);
  writer.AddConstant("kThreads", threads);
  writer.AddConstant("kKeyLanes", key_lanes);
  writer.AddConstant("kRows", rows);
  writer.AddConstant("kParts", parts);
  writer.AddReader("ReadQ", {view.ShapeOf(kScanQueries), 4}, view.Operand(kScanQueries));
  writer.AddReader("ReadK", {view.ShapeOf(kScanKeys), 4}, view.Operand(kScanKeys));
  writer.AddReader("ReadV", {view.ShapeOf(kScanValues), rows}, view.Operand(kScanValues));
  writer.AddWriter("Write", {view.ShapeOf(kScanValues), rows}, view.out);
  Launch launch = FinishLaunch(writer, "scan/token_scan.cuh", "TokenScan<Problem>::Run(problem)",
                               {.blocks = view.sequences * view.heads * parts,
                                .threads = threads,
                                .shared_bytes = threads / 32 * int64_t{sizeof(float)},
                                .resident = !view.ragged && threads <= 256 ? 2 : 1},
                               gpu, schedule);
  launch.description = absl::StrFormat("scan, %d blocks of %d threads a head", parts, threads);
  return launch;
}

}  // namespace

Schedule ScheduleShortConv(const fusion::Fused& fused, const Gpu& gpu) {
  constexpr int kThreads = 128;
  constexpr int kLanes = 4;
  const codegen::ShortConvView view(fused);
  codegen::ProblemWriter writer(fused, codegen::IndexWidth::kNarrow);
  view.Describe(writer, kLanes);
  writer.AddConstant("kThreads", kThreads);
  Schedule schedule;
  Launch launch = FinishLaunch(
      writer, "scan/short_conv.cuh", "Convolve(problem)",
      {ir::CeilDiv(view.Tiles() * (view.channels / kLanes), kThreads), kThreads}, gpu, schedule);
  launch.description = "short convolution";
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

Schedule ScheduleGatedScan(const fusion::Fused& fused, const Gpu& gpu) {
  const codegen::ScanView view(fused);
  const DType element = CommonElement(fused, {kScanQueries, kScanKeys, kScanValues});
  const int warps = ChunkedScanWarps(view, element, gpu);
  Schedule schedule;
  Launch launch = warps > 0 ? BuildChunkedScan(view, element, warps, gpu, schedule)
                            : BuildTokenScan(view, gpu, schedule);
  schedule.variants.push_back({.launches = {std::move(launch)}});
  return schedule;
}

}  // namespace hvm::schedule::cuda
