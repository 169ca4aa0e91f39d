#include "tools/cli/watch/timing.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "schema/base/status.h"
#include "tools/cli/clock.h"
#include "tools/cli/watch/watch.h"

namespace hvm::cli {
namespace {

// The commands before the timed one in its graph. With overlap, a kernel starts several ahead.
constexpr int kLeadOnGpu = 6;
constexpr int kFewestRounds = 3;
constexpr int kMostRounds = 500;

class RegionTimer {
 public:
  RegionTimer(const vm::WatchedRegion& watched, bool may_overlap)
      : watched_(watched),
        region_(watched.region),
        count_(static_cast<int>(region_.commands.size())),
        lead_(watched.device.is_host() ? 0 : std::min(kLeadOnGpu, count_ - 1)) {
    region_.may_overlap = may_overlap;
  }

  absl::StatusOr<RegionTimes> Run(double seconds) && {
    HVM_ASSIGN_OR_RETURN(stopwatch_, watched_.queue.NewStopwatch());
    // A later region of a run may overwrite what it needs of an earlier one's results.
    if (!watched_.begins_run && region_.arena_bytes > 0) {
      HVM_ASSIGN_OR_RETURN(saved_arena_, watched_.device.Allocate(region_.arena_bytes));
      HVM_RETURN_IF_ERROR(watched_.queue.Copy({saved_arena_.get(), arena(), region_.arena_bytes}));
    }
    HVM_RETURN_IF_ERROR(Round());  // It captures the graphs, and the clocks rise.
    for (auto& [range, piece] : pieces_) piece.samples.clear();
    const auto end = Clock::now() + Seconds(seconds);
    for (int round = 0; round < kMostRounds; ++round) {
      if (round >= kFewestRounds && Clock::now() > end) break;
      HVM_RETURN_IF_ERROR(Round());
    }
    HVM_RETURN_IF_ERROR(Rewind());
    HVM_RETURN_IF_ERROR(watched_.queue.Run(region_, watched_.bases));
    HVM_RETURN_IF_ERROR(watched_.queue.Synchronize());

    RegionTimes times = {.whole = Median(0, count_)};
    for (int i = 0; i < count_; ++i) {
      const int begin = std::max(i - lead_, 0);
      // Nothing comes before the first, so the graph without it is the one that starts later.
      const double added = i > 0 ? Median(begin, i + 1) - Median(begin, i)
                                 : Median(0, lead_ + 1) - Median(1, lead_ + 1);
      times.commands.push_back(std::max(added, 0.0));
    }
    return times;
  }

 private:
  struct Piece {
    vm::Region region;
    std::unique_ptr<vm::Graph> graph;
    std::vector<double> samples;
  };

  std::byte* arena() const { return reinterpret_cast<std::byte*>(watched_.bases[vm::kArenaSlot]); }

  absl::Status Rewind() {
    if (saved_arena_ == nullptr) return absl::OkStatus();
    return watched_.queue.Copy({arena(), saved_arena_.get(), region_.arena_bytes});
  }

  absl::Status Enqueue(int begin, int end, bool is_timed) {
    const auto [entry, is_new] = pieces_.try_emplace({begin, end});
    Piece& piece = entry->second;
    if (is_new) {
      piece.region = Slice(region_, begin, end);
      HVM_ASSIGN_OR_RETURN(piece.graph, watched_.queue.Capture(piece.region, watched_.bases));
    }
    HVM_RETURN_IF_ERROR(piece.graph != nullptr ? piece.graph->Launch(watched_.bases)
                                               : watched_.queue.Run(piece.region, watched_.bases));
    laps_.push_back(is_timed ? &piece : nullptr);
    return stopwatch_->Mark();
  }

  // The whole region, as a piece of `first` commands and then pieces of `length`.
  absl::Status Pass(int first, int length, bool is_timed = true) {
    if (saved_arena_ != nullptr) {
      HVM_RETURN_IF_ERROR(Rewind());
      laps_.push_back(nullptr);
      HVM_RETURN_IF_ERROR(stopwatch_->Mark());
    }
    for (int begin = 0, end = first; begin < count_; begin = end, end += length) {
      HVM_RETURN_IF_ERROR(Enqueue(begin, std::min(end, count_), is_timed));
    }
    return absl::OkStatus();
  }

  // Times every piece of `lead_` commands and of one more. The whole passes come first, to put the
  // host ahead of a GPU, so that no lap includes a wait for the next graph.
  absl::Status Round() {
    HVM_RETURN_IF_ERROR(stopwatch_->Mark());
    if (!watched_.device.is_host()) HVM_RETURN_IF_ERROR(Pass(count_, count_, /*is_timed=*/false));
    HVM_RETURN_IF_ERROR(Pass(count_, count_));
    for (const int length : {lead_, lead_ + 1}) {
      for (int first = 1; first <= length; ++first) HVM_RETURN_IF_ERROR(Pass(first, length));
    }
    HVM_ASSIGN_OR_RETURN(const std::vector<double> seconds, stopwatch_->TakeLaps());
    for (size_t i = 0; i < laps_.size(); ++i) {
      if (laps_[i] != nullptr) laps_[i]->samples.push_back(seconds[i]);
    }
    laps_.clear();
    return absl::OkStatus();
  }

  double Median(int begin, int end) const {
    return begin == end ? 0 : cli::Median(pieces_.at({begin, end}).samples);
  }

  const vm::WatchedRegion& watched_;
  vm::Region region_;
  const int count_;
  const int lead_;
  vm::Memory saved_arena_;
  std::unique_ptr<vm::Stopwatch> stopwatch_;
  std::map<std::pair<int, int>, Piece> pieces_;  // By their first command and their end.
  std::vector<Piece*> laps_;                     // What each lap of this round times, if anything.
};

}  // namespace

absl::StatusOr<RegionTimes> TimeRegion(const vm::WatchedRegion& watched, bool may_overlap,
                                       double seconds) {
  if (watched.region.commands.empty()) return RegionTimes();
  return RegionTimer(watched, may_overlap).Run(seconds);
}

}  // namespace hvm::cli
