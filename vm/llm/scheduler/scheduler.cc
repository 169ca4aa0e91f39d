#include "vm/llm/scheduler/scheduler.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "vm/llm/constraint/matcher.h"

namespace hvm::vm::llm {
namespace {

// About the context at which a token's attention takes as long as its matmuls.
constexpr int32_t kAttentionParity = 8192;
constexpr int32_t kMostChunksInAStep = 8;
// Failing again costs every sequence its cache, so a narrowing lasts long, unless work runs out.
constexpr int32_t kNarrowedSteps = 8192;

// A token whose logits are still wanted must be computed, not found in the cache.
TokenSpan Reusable(const Sequence& sequence) {
  return std::span(sequence.tokens).first(sequence.delivered - 1);
}

// How many tokens are reported if the sequence's next `count` are computed.
int32_t Reports(const Sequence& sequence, int32_t count) {
  return std::max(sequence.state.length + count + 1 - sequence.promised, 0);
}

// A sequence whose masks are slow joins a step only once it has the one for that step.
bool AwaitsMask(const Sequence& sequence) {
  const Matcher* matcher = sequence.matcher.get();
  return matcher != nullptr && matcher->is_slow() &&
         (sequence.promised > sequence.delivered || !matcher->is_ready());
}

}  // namespace

Scheduler::Scheduler(const schema::LanguageModel& model, const Limits& limits, bool reuses_prefixes)
    : limits_(limits),
      reuses_prefixes_(reuses_prefixes),
      cache_(model, limits.pages, limits.step_tokens) {
  for (int32_t row = limits.sequences; row-- > 0;) free_count_rows_.push_back(row);
}

Stats Scheduler::stats() const {
  Stats stats = totals_;
  for (const auto& [key, group] : groups_) stats.waiting += std::ssize(group.waiting);
  stats.running = std::ssize(running_);
  stats.pages = cache_.pages();
  stats.free_pages = cache_.free_pages();
  return stats;
}

void Scheduler::Add(std::shared_ptr<Sequence> sequence) {
  if (is_idle()) Widen();
  sequence->arrival = ++clock_;
  sequence->promised = sequence->delivered;
  if (reuses_prefixes_ || sequence->group_number != 0) {
    sequence->cache_scope =
        absl::StrCat(reuses_prefixes_ ? 0 : sequence->group_number, ":", sequence->scope);
  }
  Enqueue(sequence);
}

std::vector<std::shared_ptr<Sequence>> Scheduler::RemoveIf(bool (*is_over)(const Sequence&)) {
  std::vector<std::shared_ptr<Sequence>> removed;
  const auto note = [&](const std::shared_ptr<Sequence>& sequence) {
    if (is_over(*sequence)) removed.push_back(sequence);
  };
  std::ranges::for_each(running_, note);
  for (const auto& [key, group] : groups_) std::ranges::for_each(group.waiting, note);
  for (const std::shared_ptr<Sequence>& sequence : removed) {
    if (sequence->is_running) EndTurn(*sequence->group);
    Withdraw(*sequence);
  }
  if (!removed.empty()) DropEmptyGroups();
  return removed;
}

Step Scheduler::Plan() {
  if (narrowed_steps_ > 0 && --narrowed_steps_ == 0) Widen();
  Room room = {narrowed_.step_tokens, std::max(limits_.logit_rows, limits_.sequences)};
  AllotToDecoders(room);
  AllotToPrompts(room);

  Step step;
  int32_t logit_rows = 0;
  for (const std::shared_ptr<Sequence>& sequence : running_) {
    if (sequence->allotted == 0) continue;
    logit_rows += step.emplace_back(Advance(sequence, logit_rows)).logit_rows();
  }
  for (const Row& row : step) cache_.Settle(row.sequence->state, row.sequence->tokens);

  const bool has_freed =
      !RemoveIf([](const Sequence& s) { return s.promised == s.max_length; }).empty();
  if (!has_freed && (room.is_full || std::ssize(running_) == narrowed_.sequences)) {
    const Group* next = NextToAdmit();
    if (next != nullptr && next->running + 1 < Victim()->group->running) Preempt(Victim());
  }
  return step;
}

void Scheduler::Commit(Sequence& sequence, int32_t token) {
  if (sequence.delivered >= sequence.prompt_length) ++totals_.generated_tokens;
  if (sequence.delivered++ == std::ssize(sequence.tokens)) sequence.tokens.push_back(token);
}

void Scheduler::Postpone(const std::shared_ptr<Sequence>& sequence) {
  if (!sequence->is_running || !cache_.Rewind(sequence->state)) return Restart(sequence);
  ++sequence->attempt;
  sequence->promised = sequence->delivered;
}

bool Scheduler::Quarantine(const std::shared_ptr<Sequence>& sequence) {
  Withdraw(*sequence);
  if (sequence->cache_scope) cache_.Forget(*sequence->cache_scope, sequence->tokens);
  sequence->cache_scope.reset();
  const bool may_be_innocent = std::exchange(sequence->has_shared, false);
  if (may_be_innocent) Restart(sequence);
  DropEmptyGroups();
  return may_be_innocent;
}

void Scheduler::Abandon(const std::deque<Step>& steps) {
  while (!running_.empty()) Restart(std::shared_ptr(running_.back()));
  // A sequence of theirs may have left already, with its last token planned.
  for (const Step& step : steps) {
    for (const Row& row : step) Restart(row.sequence);
  }
  cache_.Clear();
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

// ---- Filling a step

void Scheduler::AllotToDecoders(Room& room) {
  // Allot may preempt any of them.
  for (const std::shared_ptr<Sequence>& sequence : std::vector(running_)) {
    const bool decodes = sequence->is_running && sequence->backlog() == 1;
    if (room.tokens > 0 && decodes && !AwaitsMask(*sequence)) Allot(*sequence, room);
  }
}

void Scheduler::AllotToPrompts(Room& room) {
  while (room.tokens > 0 && room.logit_rows > 0) {
    room.is_full = room.is_full || std::ssize(running_) == narrowed_.sequences;
    Sequence* prompt = NextPrompt();
    Group* newcomer = room.is_full ? nullptr : NextToAdmit();
    if (newcomer != nullptr && (prompt == nullptr || newcomer->turn < prompt->group->turn)) {
      room.is_full = !Admit(*newcomer);
      if (!room.is_full) prompt = running_.back().get();
    }
    if (prompt == nullptr) return;
    Allot(*prompt, room);
  }
}

// Gives the sequence as much of the room as it can use, or else preempts it.
void Scheduler::Allot(Sequence& sequence, Room& room) {
  const bool has_company = room.tokens < narrowed_.step_tokens;
  if (has_company) room.tokens = std::min(room.tokens, ChunkLimit(sequence));
  const int32_t unreported = sequence.promised - 1 - sequence.state.length;
  const int32_t most_reports = limits_.logit_rows > 0 ? room.logit_rows : 1;
  const int32_t count = std::min({room.tokens, sequence.backlog(), unreported + most_reports});
  while (!cache_.Reserve(sequence.state, sequence.state.length + count)) {
    const std::shared_ptr<Sequence> victim = Victim();
    if (const int32_t lost = std::exchange(victim->allotted, 0); lost > 0) {
      room.tokens += lost;
      room.logit_rows += std::max(Reports(*victim, lost), 1);
    }
    room.is_full = true;
    Preempt(victim);
    if (!sequence.is_running) return;
  }
  sequence.allotted = count;
  room.tokens -= count;
  room.logit_rows -= std::max(Reports(sequence, count), 1);
}

// The other sequences of a step wait for its chunk, whose tokens cost more the deeper they lie.
int32_t Scheduler::ChunkLimit(const Sequence& sequence) const {
  const int32_t step = narrowed_.step_tokens;
  if (sequence.backlog() == 1) return step;
  const int32_t depth = cache_.Reach(sequence.state.length + std::min(sequence.backlog(), step));
  return std::max(step / std::min(1 + depth / kAttentionParity, kMostChunksInAStep), 1);
}

Row Scheduler::Advance(const std::shared_ptr<Sequence>& sequence, int32_t first_logit_row) {
  const int32_t count = std::exchange(sequence->allotted, 0);
  Row row = {.sequence = sequence,
             .attempt = sequence->attempt,
             .position = sequence->state.length,
             .tables = sequence->state.tables,
             .slots = cache_.PlanSlots(sequence->state, sequence->state.length + count),
             .reports = Reports(*sequence, count)};
  for (int32_t position = row.position; position < row.position + count; ++position) {
    const bool is_seen = position < std::ssize(sequence->tokens);
    row.tokens.push_back(is_seen ? sequence->tokens[position] : -1 - sequence->last_row);
  }
  row.samples = row.length() == sequence->length();
  if (row.samples) {
    row.count_row = sequence->count_row;
    row.fills_counts = row.count_row >= 0 && !std::exchange(sequence->counts_are_filled, true);
  }
  if (sequence->backlog() > 1) {
    // Scoring a prompt uses up a step's logits sooner than its tokens.
    Group& group = *sequence->group;
    const int32_t logit_rows = std::max(limits_.logit_rows, limits_.sequences);
    group.served += std::max(count, (row.logit_rows() - 1) * limits_.step_tokens / logit_rows);
    if (group.served >= narrowed_.step_tokens) EndTurn(group);
  }
  sequence->state.length += count;
  sequence->promised += row.reports;
  sequence->last_row = first_logit_row + row.logit_rows() - 1;
  return row;
}

// ---- Choosing among groups

Sequence* Scheduler::NextPrompt() const {
  Sequence* next = nullptr;
  for (const std::shared_ptr<Sequence>& sequence : running_) {
    if (sequence->allotted > 0 || AwaitsMask(*sequence)) continue;
    if (next == nullptr || sequence->group->turn < next->group->turn) next = sequence.get();
  }
  return next;
}

Group* Scheduler::NextToAdmit() {
  const auto rank = [](const Group& group) { return std::pair(group.running, group.turn); };
  Group* next = nullptr;
  for (auto& [key, group] : groups_) {
    if (group.waiting.empty() || (next != nullptr && rank(*next) < rank(group))) continue;
    if (CanStart(*group.waiting.front())) next = &group;
  }
  return next;
}

// It waits for its own queued token, and for a prompt like its own that another is computing.
bool Scheduler::CanStart(const Sequence& sequence) const {
  return sequence.promised == sequence.delivered && !AwaitsMask(sequence) &&
         std::ranges::none_of(running_, [&](const std::shared_ptr<Sequence>& other) {
           return cache_.SealsNext(other->state, other->tokens, Reusable(sequence)) &&
                  other->cache_scope == sequence.cache_scope;
         });
}

bool Scheduler::Admit(Group& group) {
  Sequence& sequence = *group.waiting.front();
  sequence.state = sequence.cache_scope ? cache_.Share(*sequence.cache_scope, Reusable(sequence))
                                        : cache_.NewPrivate();
  int64_t pages = cache_.PagesToReach(sequence.state, sequence.length());
  // A spare block for each running sequence keeps the newcomer from being preempted at once.
  for (const std::shared_ptr<Sequence>& other : running_) {
    pages += cache_.PagesToReach(other->state, other->length() + cache_.page_size());
  }
  if (pages > cache_.free_pages()) {
    cache_.Free(sequence.state, sequence.tokens);
    return false;
  }
  if (sequence.decoding.reads_counts()) {
    sequence.count_row = free_count_rows_.back();
    free_count_rows_.pop_back();
  }
  if (sequence.reused < 0) {
    sequence.reused = sequence.state.length;
    totals_.prompt_tokens += sequence.prompt_length;
    totals_.cached_tokens += sequence.reused;
  }
  sequence.has_shared = sequence.state.length > 0;
  sequence.is_running = true;
  ++group.running;
  running_.push_back(std::move(group.waiting.front()));
  group.waiting.pop_front();
  return true;
}

std::shared_ptr<Sequence> Scheduler::Victim() const {
  return *std::ranges::max_element(running_, {}, [](const std::shared_ptr<Sequence>& sequence) {
    return std::pair(sequence->group->running, sequence->arrival);
  });
}

void Scheduler::Preempt(const std::shared_ptr<Sequence>& sequence) {
  Withdraw(*sequence);
  Enqueue(sequence);
  ++totals_.preemptions;
}

void Scheduler::EndTurn(Group& group) {
  group.turn = ++clock_;
  group.served = 0;
}

// ---- Coming and going

void Scheduler::Enqueue(const std::shared_ptr<Sequence>& sequence) {
  const int64_t alone = sequence->group_number == 0 ? sequence->arrival : 0;
  Group& group = groups_
                     .try_emplace({sequence->scope, sequence->group_number, alone},
                                  Group{.turn = sequence->arrival})
                     .first->second;
  group.waiting.insert(
      std::ranges::upper_bound(group.waiting, sequence->arrival, {}, &Sequence::arrival), sequence);
  sequence->group = &group;
}

// The caller keeps the sequence alive. Its group stays until DropEmptyGroups.
void Scheduler::Withdraw(Sequence& sequence) {
  Group* group = std::exchange(sequence.group, nullptr);
  const auto is_it = [&](const std::shared_ptr<Sequence>& s) { return s.get() == &sequence; };
  if (!std::exchange(sequence.is_running, false)) {
    if (group != nullptr) std::erase_if(group->waiting, is_it);
    return;
  }
  --group->running;
  std::erase_if(running_, is_it);
  cache_.Free(sequence.state, sequence.tokens);
  if (sequence.count_row >= 0) free_count_rows_.push_back(std::exchange(sequence.count_row, -1));
  sequence.counts_are_filled = false;
}

// Voids the sequence's queued rows.
void Scheduler::Restart(const std::shared_ptr<Sequence>& sequence) {
  Withdraw(*sequence);
  ++sequence->attempt;
  sequence->promised = sequence->delivered;
  Enqueue(sequence);
}

void Scheduler::DropEmptyGroups() {
  std::erase_if(groups_, [](const auto& entry) {
    return entry.second.running == 0 && entry.second.waiting.empty();
  });
}

}  // namespace hvm::vm::llm
