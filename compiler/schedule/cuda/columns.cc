#include <algorithm>
#include <bit>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "compiler/fusion/column_view.h"
#include "compiler/schedule/cuda/templates.h"

namespace hvm::schedule::cuda {
namespace {

class ColumnScheduler {
 public:
  ColumnScheduler(const fusion::Fused& fused, const fusion::ColumnView& view, const Gpu& gpu)
      : fused_(fused), view_(view), gpu_(gpu) {
    const bool halves = std::ranges::any_of(
        fused.buffers(), [](const ir::Value* value) { return IsHalf(value->storage.dtype); });
    const int element_bytes = halves ? 2 : std::max(ByteSize(view.dtype), 2);
    lanes_ = codegen::Lanes(view.channels, 16 / element_bytes);
    vector_bytes_ = lanes_ * element_bytes;
  }

  Schedule Run() && {
    // One launch wants many blocks, and pieces want whole cache lines.
    const Layout whole = LayoutFor(64, ir::Typical(view_.positions) >= kManyPositions ? 512 : 256);
    const Layout cut = LayoutFor(128, 256);
    const ir::Dim room = int64_t{kResident} * gpu_.multiprocessors / ir::Max(Slabs(cut), 1);
    const ir::Dim pieces =
        ir::Max(ir::Min(ir::CeilDiv(view_.positions, int64_t{kTurns} * cut.slices()), room), 1);
    const ir::Bounds bounds = ir::BoundsOf(pieces);
    if (bounds.min <= kFewPieces) {
      schedule_.variants.push_back({pieces, kFewPieces, {Build("Whole", whole, 1, Slabs(whole))}});
    }
    if (bounds.max > kFewPieces) {
      const ir::Dim blocks = Slabs(cut) * pieces;
      schedule_.scratch_bytes.push_back(blocks * Groups(cut) * SummaryBytes());
      schedule_.variants.push_back(
          {.launches = {Build("SummarisePiece", cut, pieces, blocks),
                        Build("FinishPiece", cut, pieces, view_.combine ? Slabs(cut) : blocks)}});
    }
    return std::move(schedule_);
  }

 private:
  static constexpr int kTurns = 4;     // A thread's loads in flight.
  static constexpr int kResident = 3;  // Blocks of pieces on a multiprocessor.
  // Up to this many, a second launch costs more than the pieces save.
  static constexpr int kFewPieces = 3;
  static constexpr int kManyPositions = 256;

  struct Layout {
    int vectors, threads;

    int slices() const { return threads / vectors; }
  };

  // A slab holds whole groups and, if there are so many channels, at least `bytes` of each
  // position.
  Layout LayoutFor(int bytes, int threads) const {
    const int64_t unit = view_.width / std::gcd(view_.width, int64_t{lanes_});
    const int64_t most = std::max<int64_t>(ir::BoundsOf(view_.channels).max / lanes_, unit);
    return {static_cast<int>(std::min(CeilDiv(bytes / vector_bytes_, unit) * unit, most)), threads};
  }

  int64_t Groups(Layout layout) const { return int64_t{layout.vectors} * lanes_ / view_.width; }
  ir::Dim Slabs(Layout layout) const {
    return view_.outer * ir::CeilDiv(view_.channels, int64_t{layout.vectors} * lanes_);
  }
  int64_t SummaryBytes() const {
    return int64_t{std::max(ByteSize(view_.dtype), 4)} * (view_.combine ? 1 : 3);
  }

  Launch Build(const std::string& stage, Layout layout, const ir::Dim& pieces, ir::Dim blocks) {
    const auto team = std::clamp<uint64_t>(layout.threads / Groups(layout), 1, 32);
    codegen::ProblemWriter writer(fused_, codegen::IndexWidth::kNarrow);
    writer.AddType("Element", codegen::TypeName(view_.dtype));
    writer.AddType("Summary", view_.combine ? absl::StrCat("Total<Element, Combine::k",
                                                           ir::Name(*view_.combine), ">")
                                            : "Moments<Element>");
    writer.AddConstant("kThreads", layout.threads);
    writer.AddConstant("kTeam", static_cast<int64_t>(std::bit_floor(team)));
    writer.AddConstant("kTurns", kTurns);
    writer.AddConstant("kLanes", lanes_);
    writer.AddConstant("kVectors", layout.vectors);
    writer.AddConstant("kWidth", view_.width);
    writer.AddConstant("kReduces", view_.combine ? 1 : 0);
    writer.AddReal("kEpsilon", view_.epsilon);
    writer.AddSize("Positions", view_.positions);
    writer.AddSize("Channels", view_.channels);
    writer.AddSize("Pieces", pieces);
    const codegen::Domain elements{{view_.outer, view_.positions, view_.channels}, lanes_};
    const codegen::Domain columns{{view_.outer, view_.channels}, lanes_};
    writer.AddReader("Read", elements, view_.x);
    writer.AddWriter("Write", view_.combine ? columns : elements, view_.y);
    if (!view_.combine) {
      writer.AddReader("Pivot", columns, [&](const ir::Position& at) {
        return view_.x({at[0], 0, at[1] / view_.width * view_.width});
      });
      blocks = blocks * ir::Min(view_.positions, 1);
    }
    if (stage != "Whole") writer.AddPointer("summaries", DType::kU8, Scratch{0});
    const int64_t shared_bytes =
        (int64_t{layout.threads} * lanes_ + Groups(layout)) * SummaryBytes();
    Launch launch = FinishLaunch(
        writer, "rows/columns.cuh", absl::StrCat("Columns(problem).", stage, "()"),
        {blocks, layout.threads, shared_bytes, stage == "Whole" ? 1 : kResident}, gpu_, schedule_);
    launch.description =
        absl::StrCat(stage == "Whole" ? "columns" : "pieces of columns", ", ", layout.slices(),
                     " x ", layout.vectors, " threads x ", lanes_);
    return launch;
  }

  const fusion::Fused& fused_;
  const fusion::ColumnView& view_;
  const Gpu& gpu_;
  int lanes_;
  int vector_bytes_;
  Schedule schedule_;
};

}  // namespace

std::optional<Schedule> ScheduleColumns(const fusion::Fused& fused, const Gpu& gpu) {
  const std::optional<fusion::ColumnView> view = fusion::ColumnView::Of(fused);
  if (!view) return std::nullopt;
  return ColumnScheduler(fused, *view, gpu).Run();
}

}  // namespace hvm::schedule::cuda
