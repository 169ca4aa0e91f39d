#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "compiler/codegen/strip_view.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {
namespace {

// The inputs under a strip, each of which has code of its own.
constexpr int64_t kMaxSpan = 64;
// About how many products a task makes: a few microseconds' worth.
constexpr int64_t kTaskProducts = int64_t{1} << 18;

}  // namespace

std::optional<Schedule> ScheduleDepthwise(const fusion::Fused& fused, const Registers& registers) {
  const ir::Node& conv = fused.root();
  if (!codegen::IsDepthwise(conv)) return std::nullopt;
  const ir::Value& x = *conv.operands[0];
  const ir::Value& y = *conv.result();
  const int64_t channels = conv.operands[1]->dim(0).offset();
  const int64_t multiplier = channels / conv.attribute<int64_t>("groups");
  const codegen::StripView view = {ops::WindowOf(conv), ops::Part(y.shape(), 2)};
  // Eight sums keep the FMA units busy, and leave registers for a row of the filter.
  int pixels = 8;
  while (pixels > 1 &&
         (view.Span(pixels) > kMaxSpan || ir::ProveLessEqual(y.dim(-1), pixels / 2))) {
    pixels /= 2;
  }
  if (view.Span(pixels) > kMaxSpan) return std::nullopt;
  const auto lanes =
      static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(channels, registers.lanes)));
  const int64_t block =
      pixels * std::max<int64_t>(kTaskProducts / (pixels * channels * view.height * view.width), 1);

  Problem problem(fused);
  view.Describe(problem);
  problem.AddConstant("kLanes", lanes);
  problem.AddConstant("kPixels", pixels);
  problem.AddConstant("kBlockPixels", block);
  problem.AddConstant("kChannels", channels);
  problem.AddPointer("weight", DType::kF32, codegen::TapsByChannels(*conv.operands[1]));
  // A vector may start at any channel, so its lanes are an axis of their own.
  const ir::Dim rows = ir::ElementCount(view.rows);
  const int64_t starts = channels - lanes + 1;
  problem.AddReader(
      "X", {{y.dim(0), rows, view.height, view.PaddedColumns(pixels), starts, lanes}, lanes},
      [&](const ir::Position& at) {
        const ir::Position place = view.Input(at[1], at[2], at[3]);
        return ir::If(ops::Inside(place, ops::Part(x.shape(), 2)),
                      fused.Operand(0, ops::Join({at[0], (at[4] + at[5]) / multiplier}, place)),
                      ir::Float(0));
      });
  problem.AddWriter(
      "Y", {{y.dim(0), rows, y.dim(-1), starts, lanes}, lanes}, [&](const ir::Position& at) {
        fusion::Store store =
            fused.Epilogue(ops::Join({at[0], at[3] + at[4]}, view.Pixel(at[1], at[2])));
        store.awaits_root = true;
        return store;
      });
  return problem.Finish({
      .header = "depthwise.hpp",
      .call = "Depthwise<Problem>::Run(problem, x, y, z)",
      .grid = {ir::CeilDiv(y.dim(-1), block), rows, y.dim(0)},
      .description = absl::StrCat("depthwise x", lanes, ", ", pixels, "-pixel strips"),
  });
}

}  // namespace hvm::schedule::cpu
