#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/fusion/column_view.h"
#include "compiler/schedule/cpu/templates.h"

namespace hvm::schedule::cpu {
namespace {

// A slab has about this many channels, and a piece of it this many elements.
constexpr int64_t kSlabChannels = 256;
constexpr int64_t kPieceElements = 32768;
// Those of NormalizeColumns: two f64.
constexpr int64_t kMomentsBytes = 16;

}  // namespace

std::optional<Schedule> ScheduleColumns(const fusion::Fused& fused) {
  const std::optional<fusion::ColumnView> view = fusion::ColumnView::Of(fused);
  if (!view) return std::nullopt;
  const int64_t wanted = std::clamp<int64_t>(ir::BoundsOf(view->channels).max, 1, kSlabChannels);
  const int64_t slab = ir::RoundUp(wanted, std::lcm(view->width, kMaxLanes)).offset();
  const int64_t piece = kPieceElements / slab;
  const ir::Dim pieces = ir::CeilDiv(view->positions, piece);
  const ir::Dim slabs = ir::CeilDiv(view->channels, slab);
  const ir::Shape elements = {view->outer, view->positions, view->channels};

  // The pieces that each stage works on. The second merges them, and a norm's third goes back.
  ir::Shape stages = {pieces, 1};
  if (!view->combine) stages = {pieces, ir::Min(pieces, 1), pieces};
  std::vector<Launch> launches;
  Schedule schedule;
  for (const ir::Dim& tasks : stages) {
    Problem problem(fused);
    problem.AddField("stage", std::ssize(launches));
    problem.AddType("Element", codegen::TypeName(view->dtype));
    problem.AddConstant("kSlab", slab);
    problem.AddConstant("kPiece", piece);
    problem.AddConstant("kWidth", view->width);
    problem.AddReal("kEpsilon", view->epsilon);
    problem.AddSize("Positions", view->positions);
    problem.AddSize("Channels", view->channels);
    problem.AddSize("Pieces", pieces);
    problem.AddPointer("summaries", DType::kU8, Scratch{0});
    problem.AddRunReader("X", elements, view->x);
    problem.AddRunWriter("Y", view->combine ? ir::Shape{view->outer, view->channels} : elements,
                         view->y);
    schedule = problem.Finish({
        .header = "columns.hpp",
        .call = absl::StrCat(view->combine ? "ReduceColumns<" + Combiner(*view->combine) + ">"
                                           : "NormalizeColumns<Problem>::Run",
                             "(problem, x, y, z)"),
        .grid = {tasks, slabs, view->outer},
        .description = absl::StrCat("columns, stage ", launches.size()),
    });
    launches.push_back(schedule.variants.front().launches.front());
  }
  schedule.variants.front().launches = std::move(launches);
  schedule.scratch_bytes = {view->outer * pieces * view->channels *
                            (view->combine ? ByteSize(view->dtype) : kMomentsBytes)};
  return schedule;
}

}  // namespace hvm::schedule::cpu
