// Continuous batching: decides which tokens of which sequences each step takes.
//
// Sequences are served in the order of their arrival. When pages run out, the youngest gives up its
// own and later computes them again, so the oldest always advances.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "schema/language_model.h"
#include "vm/llm/state/page_pool.h"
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

class Scheduler {
 public:
  Scheduler(const schema::LanguageModel& model, const Limits& limits, bool reuses_prefixes);

  // The length that a sequence can reach with the whole cache to itself.
  int32_t capacity() const { return capacity_; }
  bool is_idle() const { return waiting_.empty() && running_.empty(); }
  Stats stats() const;

  // The sequence is shorter than its max_length, which is within the capacity.
  void Add(std::shared_ptr<Sequence> sequence);
  // Takes out the sequences that are to go no further, and returns them.
  std::vector<std::shared_ptr<Sequence>> RemoveIf(bool (*is_over)(const Sequence&));

  // Every step but the latest must have been committed. Empty only if the scheduler is idle.
  Step Plan();
  // Gives a row that samples its token.
  void Commit(const Row& row, int32_t token);

  // Gives up steps that were planned and will never be committed. They may have written any part of
  // their pages, so the cache is emptied and every sequence waits to be computed again.
  void Abandon(const std::deque<Step>& steps);
  // Keeps steps within these sizes for a while, or within the full limits again.
  void Narrow(int32_t sequences, int32_t step_tokens);
  void Widen();
  // Whether it has been narrowed to one sequence a step.
  bool isolates() const { return narrowed_steps_ > 0 && narrowed_.sequences == 1; }

 private:
  int32_t PagesFor(int32_t length) const { return (length + page_size_ - 1) / page_size_; }
  std::span<const int32_t> TokensOf(const Sequence& sequence, int32_t page) const;

  int32_t ChunkLimit(const Sequence& sequence) const;
  bool AdmitNext();
  // Finds pages for `count` more tokens. False if the sequence itself had to be preempted.
  bool Reserve(Sequence& sequence, int32_t count);
  Row Advance(const std::shared_ptr<Sequence>& sequence, int32_t count, int32_t row_index);
  void Seal(Sequence& sequence);
  void DropPagesBehindWindow(Sequence& sequence);
  void Evict(Sequence& sequence);

  const Limits limits_;
  Limits narrowed_ = limits_;
  int32_t narrowed_steps_ = 0;  // That are left.
  int64_t arrivals_ = 0;
  int32_t page_size_;
  int32_t window_;
  bool reuses_prefixes_;
  int32_t most_pages_;  // That one sequence holds at a time.
  int32_t capacity_;
  PagePool pool_;
  std::vector<int32_t> free_count_rows_;
  std::deque<std::shared_ptr<Sequence>> waiting_;
  std::vector<std::shared_ptr<Sequence>> running_;
  Stats totals_;
};

}  // namespace hvm::vm::llm
