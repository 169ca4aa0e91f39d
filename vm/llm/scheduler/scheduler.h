// Continuous batching: decides which tokens of which sequences each step takes.
//
// Everything is shared among groups, which are the clients' requests, however many sequences each
// has. Every decoding sequence gets its token first. Groups then take turns to read prompts, a
// step's worth at a turn. A free slot goes to the group that has the fewest, and a group with more
// than its share gives one up to another that waits. When pages run out, the largest group's
// youngest sequence gives up its own and later computes them again, so the oldest always advances.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "schema/language_model.h"
#include "vm/llm/state/state_cache.h"
#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

// As in hvm_generator_stats.
struct Stats {
  int64_t waiting = 0;
  int64_t running = 0;
  int64_t pages = 0;
  int64_t free_pages = 0;
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t preemptions = 0;
};

struct Group {
  std::deque<std::shared_ptr<Sequence>> waiting;  // The oldest first.
  int32_t running = 0;
  int64_t turn = 0;    // The lowest goes next.
  int64_t served = 0;  // Prompt tokens in this turn.
};

class Scheduler {
 public:
  Scheduler(const schema::LanguageModel& model, const Limits& limits, bool reuses_prefixes);

  // The length that a sequence can reach with the whole cache to itself.
  int32_t capacity() const { return cache_.capacity(); }
  bool is_idle() const { return groups_.empty(); }
  Stats stats() const;

  // The sequence's max_length is within the capacity.
  void Add(std::shared_ptr<Sequence> sequence);
  // Takes out the sequences that are to go no further, and returns them.
  std::vector<std::shared_ptr<Sequence>> RemoveIf(bool (*is_over)(const Sequence&));

  // Every step but the latest must have been committed. If that has too, the step is empty only
  // when the scheduler is idle, or all its sequences wait for masks.
  Step Plan();
  // Records the next of the sequence's reported tokens.
  void Commit(Sequence& sequence, int32_t token);

  // Voids the sequence's row in the latest step, whose mask is late. Every other step has been
  // committed. The sequence sits out the steps until it has that mask.
  void Postpone(const std::shared_ptr<Sequence>& sequence);

  // For a sequence whose logits are not finite: takes it out, and its state out of the cache. The
  // fault may have come with state that another sequence computed. If so, it waits to be computed
  // again on its own, and this returns true.
  bool Quarantine(const std::shared_ptr<Sequence>& sequence);
  // Gives up steps that were planned and will never be committed. They may have written any part of
  // their pages, so the cache is emptied and every sequence waits to be computed again.
  void Abandon(const std::deque<Step>& steps);
  // Keeps steps within these sizes for a while, or within the full limits again.
  void Narrow(int32_t sequences, int32_t step_tokens);
  void Widen();
  // Whether it has been narrowed to one sequence a step.
  bool isolates() const { return narrowed_steps_ > 0 && narrowed_.sequences == 1; }

 private:
  // The scope, the group's number and, if that is 0, the arrival of its one sequence.
  using GroupKey = std::tuple<std::string, uint64_t, int64_t>;

  // What is left of the step that is being planned.
  struct Room {
    int32_t tokens = 0;
    int32_t logit_rows = 0;
    bool is_full = false;  // Whether slots or pages keep newcomers out.
  };

  void AllotToDecoders(Room& room);
  void AllotToPrompts(Room& room);
  void Allot(Sequence& sequence, Room& room);
  int32_t ChunkLimit(const Sequence& sequence) const;
  Row Advance(const std::shared_ptr<Sequence>& sequence, int32_t first_logit_row);

  Sequence* NextPrompt() const;
  Group* NextToAdmit();
  bool CanStart(const Sequence& sequence) const;
  bool Admit(Group& group);
  std::shared_ptr<Sequence> Victim() const;
  void Preempt(const std::shared_ptr<Sequence>& sequence);
  void EndTurn(Group& group);

  void Enqueue(const std::shared_ptr<Sequence>& sequence);
  void Withdraw(Sequence& sequence);
  void Restart(const std::shared_ptr<Sequence>& sequence);
  void DropEmptyGroups();

  const Limits limits_;
  Limits narrowed_ = limits_;
  int32_t narrowed_steps_ = 0;  // That are left.
  const bool reuses_prefixes_;
  int64_t clock_ = 0;  // Numbers arrivals and turns.
  StateCache cache_;
  std::vector<int32_t> free_count_rows_;
  std::map<GroupKey, Group> groups_;
  std::vector<std::shared_ptr<Sequence>> running_;
  Stats totals_;
};

}  // namespace hvm::vm::llm
