#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "compiler/fusion/anchor_views.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

using Kind = fusion::RowView::Kind;

constexpr int kMaxTeam = 1024;
constexpr int kPieceTeam = 256;
constexpr int64_t kSummaryBytes = 24;  // The largest: three f64.

// A team holds team * turns vectors of a row.
struct Layout {
  int team;
  int turns;
};

class RowScheduler {
 public:
  RowScheduler(const fusion::Fused& fused, const Gpu& gpu)
      : fused_(fused), gpu_(gpu), view_(fused) {
    const bool halves = std::ranges::any_of(
        fused.buffers(), [](const ir::Value* value) { return IsHalf(value->storage.dtype); });
    lanes_ = codegen::Lanes(view_.columns, halves ? 8 : 16 / std::max(ByteSize(view_.dtype), 2));
    max_turns_ = std::min(16, (ByteSize(view_.dtype) > 4 ? 16 : 32) / lanes_);
  }

  Schedule Run() && {
    const ir::Bounds bounds = ir::BoundsOf(view_.columns);
    const int64_t few = int64_t{4} * gpu_.multiprocessors;
    const bool few_rows = ir::Typical(view_.rows) <= few;
    // With few rows, pieces spread a long one over more of the GPU than one block can.
    const int64_t longest = int64_t{few_rows ? kMaxTeam / 2 : kMaxTeam} * max_turns_ * lanes_;
    // The bytecode branches on the rows' length if that varies, and else on their number.
    if (bounds.min == bounds.max && bounds.max <= longest) {
      const ir::Bounds rows = ir::BoundsOf(view_.rows);
      if (rows.min <= few)
        schedule_.variants.push_back({view_.rows, few, {Whole(bounds.max, true)}});
      if (rows.max > few)
        schedule_.variants.push_back({view_.rows, few, {Whole(bounds.max, false)}});
      return std::move(schedule_);
    }
    for (int64_t limit = 128; limit / 4 < std::min(bounds.max, longest) || limit == 128;
         limit *= 4) {
      const int64_t columns = std::min({limit, bounds.max, longest});
      if (columns >= bounds.min)
        schedule_.variants.push_back({view_.columns, columns, {Whole(columns, few_rows)}});
    }
    if (bounds.max > longest) AddPieces();
    return std::move(schedule_);
  }

 private:
  std::string Summary() const {
    if (view_.kind == Kind::kLayerNorm) return "Moments<Element>";
    if (view_.kind == Kind::kRmsNorm) return "MeanSquare<Element>";
    if (view_.kind == Kind::kReduce) {
      return absl::StrCat("Total<Element, Combine::k", ir::Name(view_.combine), ">");
    }
    return view_.kind == Kind::kLogSoftmax ? "LogExponentials<Element>" : "Exponentials<Element>";
  }

  Launch Build(const std::string& stage, Layout layout, int threads, const ir::Dim& blocks) {
    const bool reduces = view_.kind == Kind::kReduce;
    codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
    writer.AddType("Element", codegen::TypeName(view_.dtype));
    writer.AddType("Summary", Summary());
    writer.AddConstant("kThreads", threads);
    writer.AddConstant("kTeam", layout.team);
    writer.AddConstant("kTurns", layout.turns);
    writer.AddConstant("kLanes", lanes_);
    writer.AddConstant("kReduces", reduces ? 1 : 0);
    writer.AddConstant("kEarlyWrites", !reduces && layout.turns * lanes_ <= 16 ? 1 : 0);
    writer.AddReal("kEpsilon", view_.epsilon);
    writer.AddSize("RowCount", view_.rows);
    writer.AddSize("Columns", view_.columns);
    const codegen::Domain vectors{{view_.rows, view_.columns}, lanes_};
    writer.AddReader("Read", vectors, view_.x);
    writer.AddWriter("Write", reduces ? codegen::Domain{{view_.rows}} : vectors, view_.y);
    if (stage != "Whole") writer.AddPointer("summaries", DType::kU8, Scratch{0});
    Launch launch =
        FinishLaunch(writer, "rows/rows.cuh", absl::StrCat("Rows(problem).", stage, "()"),
                     {blocks, threads, threads / 32 * kSummaryBytes}, gpu_, schedule_);
    launch.description = absl::StrCat(stage == "Whole" ? "rows" : "pieces", ", ", layout.team,
                                      " threads x ", layout.turns, " x ", lanes_);
    return launch;
  }

  Launch Whole(int64_t columns, bool few_rows) {
    const int64_t vectors = std::max<int64_t>(columns / lanes_, 1);
    const auto team_for = [&](int turns) {
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>((vectors + turns - 1) / turns)));
    };
    // Few rows want the shortest path through a thread; many want the fewest merges. Either way a
    // team spans whole cache lines.
    const int wanted = few_rows ? std::min(team_for(1), 128) : std::min(team_for(1), 8);
    const int team = std::max(wanted, team_for(max_turns_));
    const int threads = std::max(team, few_rows ? 32 : 128);
    ir::Dim blocks = ir::CeilDiv(view_.rows, threads / team);
    if (view_.kind != Kind::kReduce) blocks = blocks * ir::Min(view_.columns, 1);
    const Layout layout{team, static_cast<int>((vectors + team - 1) / team)};
    return Build("Whole", layout, threads, blocks);
  }

  void AddPieces() {
    const Layout layout{kPieceTeam, max_turns_};
    const ir::Dim pieces =
        view_.rows * ir::CeilDiv(view_.columns, int64_t{kPieceTeam} * max_turns_ * lanes_);
    schedule_.scratch_bytes.push_back(pieces * kSummaryBytes);
    Variant variant;
    variant.launches.push_back(Build("SummarisePiece", layout, kPieceTeam, pieces));
    variant.launches.push_back(Build("FinishPiece", layout, kPieceTeam,
                                     view_.kind == Kind::kReduce ? view_.rows : pieces));
    schedule_.variants.push_back(std::move(variant));
  }

  const fusion::Fused& fused_;
  const Gpu& gpu_;
  fusion::RowView view_;
  int lanes_;
  int max_turns_;
  Schedule schedule_;
};

}  // namespace

Schedule ScheduleRows(const fusion::Fused& fused, const Gpu& gpu) {
  return RowScheduler(fused, gpu).Run();
}

}  // namespace hvm::schedule::cuda
