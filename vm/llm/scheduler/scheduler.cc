#include "vm/llm/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

namespace hvm::vm::llm {
namespace {

// About the context at which a token's attention takes as long as its matmuls.
constexpr int32_t kAttentionParity = 8192;
constexpr int32_t kMostChunksInAStep = 8;
// Failing again costs every sequence its cache, so a narrowing lasts long, unless work runs out.
constexpr int32_t kNarrowedSteps = 8192;

}  // namespace

Scheduler::Scheduler(const schema::LanguageModel& model, const Limits& limits, bool reuses_prefixes)
    : limits_(limits),
      page_size_(model.page_size),
      window_(model.window),
      reuses_prefixes_(reuses_prefixes),
      most_pages_(PagesFor(model.context_length)),
      pool_(limits.pages) {
  // A window and a chunk need not start on a page's edge.
  if (window_ > 0) most_pages_ = std::min(most_pages_, PagesFor(window_ + limits.step_tokens) + 1);
  capacity_ = limits.pages >= most_pages_ ? model.context_length : limits.pages * page_size_;
  for (int32_t row = limits.sequences; row-- > 0;) free_count_rows_.push_back(row);
}

Stats Scheduler::stats() const {
  Stats stats = totals_;
  stats.waiting = std::ssize(waiting_);
  stats.running = std::ssize(running_);
  stats.pages = pool_.capacity();
  stats.free_pages = pool_.available();
  return stats;
}

void Scheduler::Add(std::shared_ptr<Sequence> sequence) {
  if (is_idle()) Widen();
  sequence->arrival = arrivals_++;
  waiting_.push_back(std::move(sequence));
}

std::vector<std::shared_ptr<Sequence>> Scheduler::RemoveIf(bool (*is_over)(const Sequence&)) {
  std::vector<std::shared_ptr<Sequence>> removed;
  const auto remove = [&](const std::shared_ptr<Sequence>& sequence) {
    if (!is_over(*sequence)) return false;
    Evict(*sequence);
    removed.push_back(sequence);
    return true;
  };
  std::erase_if(running_, remove);
  std::erase_if(waiting_, remove);
  return removed;
}

// Only the youngest running sequence can be part-way through its prompt, so going by age serves
// every sequence that is decoding before a chunk takes what is left of the step.
Step Scheduler::Plan() {
  Step step;
  const int64_t earlier_preemptions = totals_.preemptions;
  if (narrowed_steps_ > 0 && --narrowed_steps_ == 0) Widen();
  for (int32_t room = narrowed_.step_tokens; room > 0;) {
    const size_t index = step.size();
    const bool is_short_of_pages = totals_.preemptions > earlier_preemptions;
    if (index == running_.size() && (is_short_of_pages || !AdmitNext())) break;
    Sequence& sequence = *running_[index];
    if (index > 0) room = std::min(room, ChunkLimit(sequence));
    const int32_t count = std::min(room, sequence.length() - sequence.computed);
    if (!Reserve(sequence, count)) break;
    step.push_back(Advance(running_[index], count, static_cast<int32_t>(index)));
    room -= count;
  }
  // Not before now: no sequence may share a page that this step writes.
  for (const Row& row : step) {
    Seal(*row.sequence);
    DropPagesBehindWindow(*row.sequence);
  }
  std::erase_if(running_, [&](const std::shared_ptr<Sequence>& sequence) {
    if (sequence->length() < sequence->max_length) return false;
    Evict(*sequence);
    return true;
  });
  return step;
}

void Scheduler::Commit(const Row& row, int32_t token) {
  row.sequence->tokens.push_back(token);
  --row.sequence->unseen;
  ++totals_.generated_tokens;
}

void Scheduler::Abandon(const std::deque<Step>& steps) {
  for (const std::shared_ptr<Sequence>& sequence : running_) Evict(*sequence);
  waiting_.insert(waiting_.end(), running_.begin(), running_.end());
  running_.clear();
  // A sequence whose last token was planned has left already.
  for (const Step& step : steps) {
    for (const Row& row : step) waiting_.push_back(row.sequence);
  }
  std::ranges::sort(waiting_, {}, &Sequence::arrival);
  waiting_.erase(std::ranges::unique(waiting_).begin(), waiting_.end());
  for (const std::shared_ptr<Sequence>& sequence : waiting_) sequence->unseen = 0;
  pool_ = PagePool(limits_.pages);
}

void Scheduler::Narrow(int32_t sequences, int32_t step_tokens) {
  narrowed_.sequences = std::min(sequences, limits_.sequences);
  narrowed_.step_tokens = step_tokens;
  narrowed_steps_ = kNarrowedSteps;
}

void Scheduler::Widen() {
  narrowed_ = limits_;
  narrowed_steps_ = 0;
}

// The other sequences of a step wait for its chunk, whose tokens cost more the deeper they lie.
int32_t Scheduler::ChunkLimit(const Sequence& sequence) const {
  const int32_t step = narrowed_.step_tokens;
  if (sequence.length() - sequence.computed == 1) return step;
  int32_t depth = std::min(sequence.length(), sequence.computed + step);
  if (window_ > 0) depth = std::min(depth, window_);
  return std::max(step / std::min(1 + depth / kAttentionParity, kMostChunksInAStep), 1);
}

std::span<const int32_t> Scheduler::TokensOf(const Sequence& sequence, int32_t page) const {
  return std::span(sequence.tokens).subspan(static_cast<size_t>(page) * page_size_, page_size_);
}

bool Scheduler::AdmitNext() {
  if (waiting_.empty() || std::ssize(running_) == narrowed_.sequences) return false;
  Sequence& sequence = *waiting_.front();
  // The last token is always computed, for its logits.
  while (sequence.computed + page_size_ < sequence.length()) {
    const auto match = pool_.Share(sequence.prefix, TokensOf(sequence, sequence.sealed_pages));
    if (!match) break;
    sequence.pages.push_back(match->page);
    sequence.prefix = match->prefix;
    ++sequence.sealed_pages;
    sequence.computed += page_size_;
  }
  DropPagesBehindWindow(sequence);

  // A spare page for each running sequence keeps the newcomer from being preempted at once.
  const int32_t peak = std::min(PagesFor(sequence.length()) - sequence.dropped_pages, most_pages_);
  const int32_t held = sequence.sealed_pages - sequence.dropped_pages;
  if (peak - held + std::ssize(running_) > pool_.available()) {
    Evict(sequence);
    return false;
  }
  if (sequence.decoding.has_penalties()) {
    sequence.count_row = free_count_rows_.back();
    free_count_rows_.pop_back();
  }
  if (sequence.reused < 0) {
    sequence.reused = sequence.computed;
    totals_.prompt_tokens += sequence.prompt_length;
    totals_.cached_tokens += sequence.reused;
  }
  running_.push_back(std::move(waiting_.front()));
  waiting_.pop_front();
  return true;
}

bool Scheduler::Reserve(Sequence& sequence, int32_t count) {
  while (std::ssize(sequence.pages) < PagesFor(sequence.computed + count)) {
    if (pool_.available() > 0) {
      sequence.pages.push_back(pool_.Allocate());
      continue;
    }
    Sequence& youngest = *waiting_.emplace_front(std::move(running_.back()));
    running_.pop_back();
    Evict(youngest);
    ++totals_.preemptions;
    if (&youngest == &sequence) return false;
  }
  return true;
}

Row Scheduler::Advance(const std::shared_ptr<Sequence>& sequence, int32_t count,
                       int32_t row_index) {
  Row row = {.sequence = sequence, .position = sequence->computed, .pages = sequence->pages};
  sequence->computed += count;
  for (int32_t position = row.position; position < sequence->computed; ++position) {
    const bool is_seen = position < std::ssize(sequence->tokens);
    row.tokens.push_back(is_seen ? sequence->tokens[position]
                                 : sequence->GivenAt(position).value_or(-1 - sequence->last_row));
  }
  sequence->last_row = row_index;
  row.samples = sequence->computed == sequence->length();
  if (row.samples) {
    ++sequence->unseen;
    row.count_row = sequence->count_row;
    row.fills_counts = row.count_row >= 0 && !std::exchange(sequence->counts_are_filled, true);
  }
  return row;
}

void Scheduler::Seal(Sequence& sequence) {
  const auto known = std::min<int64_t>(sequence.computed, std::ssize(sequence.tokens));
  for (int32_t& page = sequence.sealed_pages; page < known / page_size_; ++page) {
    if (!reuses_prefixes_) continue;
    sequence.prefix =
        pool_.Publish(sequence.pages[page], sequence.prefix, TokensOf(sequence, page));
  }
}

// The table keeps a dropped page's number, which is as good as any for an entry that is not used.
void Scheduler::DropPagesBehindWindow(Sequence& sequence) {
  if (window_ == 0) return;
  const int32_t behind = (sequence.computed + 1 - window_) / page_size_;
  while (sequence.dropped_pages < std::min(behind, sequence.sealed_pages)) {
    pool_.Release(sequence.pages[sequence.dropped_pages++]);
  }
}

// The last page goes first, so that a prefix is forgotten from its end.
void Scheduler::Evict(Sequence& sequence) {
  Seal(sequence);
  for (auto page = std::ssize(sequence.pages); page-- > sequence.dropped_pages;) {
    pool_.Release(sequence.pages[page]);
  }
  if (sequence.count_row >= 0) free_count_rows_.push_back(std::exchange(sequence.count_row, -1));
  sequence.pages.clear();
  sequence.computed = sequence.dropped_pages = sequence.sealed_pages = 0;
  sequence.prefix = kEmptyPrefix;
  sequence.counts_are_filled = false;
}

}  // namespace hvm::vm::llm
