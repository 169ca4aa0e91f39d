#include "vm/llm/generator.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <functional>
#include <new>
#include <set>
#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm::llm {
namespace {

// How often the scheduler is asked again while all its sequences wait for masks.
constexpr std::chrono::microseconds kMaskPoll{500};

// For a runner's calls, which Discard undoes wherever they stopped.
template <typename Call>
auto CatchingOutOfMemory(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return OutOfMemory("out of host memory");
  }
}

absl::Status NotFinite(int32_t position) {
  return absl::DataLossError(absl::StrCat(
      "the model's logits for position ", position,
      " are NaN or infinite: a value overflowed, or a weight is not finite. If the model is in "
      "f16, "
      "compile it with --dtype bf16. `hidet-vm run --check-finite` finds the operator"));
}

// The sampler takes a banned token only if there is no other.
bool IsBanned(int32_t token, const Row& row) {
  if (!row.mask.empty() && !HasToken(row.mask, token)) return true;
  return std::ranges::count(std::ranges::equal_range(row.biases, token, {}, &Bias::token),
                            -INFINITY, &Bias::value) > 0;
}

bool IsClosed(const Sequence& sequence) { return sequence.generation->is_closed(); }

bool IsVoid(const Row& row) {
  return IsClosed(*row.sequence) || row.attempt != row.sequence->attempt;
}

// A request that another thread cancelled gets no further token, yet its reader must learn of it.
void NotifyAll(const std::vector<std::shared_ptr<Sequence>>& sequences) {
  for (const std::shared_ptr<Sequence>& sequence : sequences) sequence->generation->Notify();
}

}  // namespace

Generator::Generator(Language language, std::unique_ptr<Runner> runner, bool reuses_prefixes,
                     std::chrono::microseconds mask_patience)
    : language_(std::move(language)),
      runner_(std::move(runner)),
      constrainer_(language_, mask_patience),
      scheduler_(language_.description, runner_->limits(), reuses_prefixes),
      thread_(&Generator::Serve, this) {}

Generator::~Generator() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

absl::StatusOr<std::shared_ptr<Generation>> Generator::Submit(const Request& given) {
  HVM_ASSIGN_OR_RETURN(Request request, Complete(given, language_));
  HVM_RETURN_IF_ERROR(runner_->CheckCanFollow(request.decoding));
  HVM_ASSIGN_OR_RETURN(const int32_t max_length,
                       MaxLength(request, language_.description.context_length, context_length()));
  absl::StatusOr<std::shared_ptr<Matcher>> matcher = std::shared_ptr<Matcher>();
  if (request.constraint) {
    matcher = runner_->limits().takes_masks
                  ? constrainer_.NewMatcher(request)
                  : Invalid("it needs a decoder from a later compiler; compile the model again");
    HVM_RETURN_IF_ERROR(Prefixed(kCannotEnforce, matcher.status()));
  }
  auto generation = std::make_shared<Generation>(request, max_length, language_);
  const auto prompt_length = static_cast<int32_t>(request.prompt.size());
  auto sequence = std::make_shared<Sequence>(
      Sequence{.generation = generation,
               .decoding = request.decoding,
               .tokens = request.prompt,
               .prompt_length = prompt_length,
               .max_length = max_length,
               .delivered = request.echo == Echo::kNone ? prompt_length : 1,
               .scope = request.scope,
               .group_number = request.group,
               .matcher = *std::move(matcher)});
  sequence->tokens.insert(sequence->tokens.end(), request.answer.begin(), request.answer.end());

  const std::scoped_lock lock(mutex_);
  HVM_RETURN_IF_ERROR(health_);
  if (stopping_) return Invalid("the generator is being freed");
  if (generations_.size() == generations_.capacity()) {
    std::erase_if(generations_, std::mem_fn(&std::weak_ptr<Generation>::expired));
    generations_.reserve(2 * generations_.size());
  }
  generations_.push_back(generation);
  scheduler_.Add(std::move(sequence));
  wake_.notify_one();
  return generation;
}

Stats Generator::stats() const {
  const std::scoped_lock lock(mutex_);
  return scheduler_.stats();
}

absl::Status Generator::health() const {
  const std::scoped_lock lock(mutex_);
  return health_;
}

void Generator::Serve() {
  absl::Status failure;
  try {
    try {
      failure = Prefixed("the generator has stopped", RunSteps());
    } catch (const std::exception& exception) {
      failure = absl::InternalError(absl::StrCat("the generator has stopped: ", exception.what()));
    }
  } catch (const std::bad_alloc&) {
    failure = out_of_memory_;
  }
  CloseAll(failure);
}

// An asynchronous runner gets the next step before this one's tokens are read, so the device never
// waits for the host. A sequence that turns out to have ended wastes a row of that step.
absl::Status Generator::RunSteps() {
  const bool runs_ahead = runner_->is_asynchronous() && !BansFollowTokens(language_.description);
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !scheduler_.is_idle() || !queued_.empty(); });
    if (stopping_) return absl::OkStatus();
    const auto cancelled = scheduler_.RemoveIf(IsClosed);
    Step step = scheduler_.Plan();
    const size_t steps_ahead = runs_ahead && !scheduler_.isolates() ? 1 : 0;
    const bool has_work = !step.empty();
    if (!has_work && queued_.empty() && !scheduler_.is_idle()) wake_.wait_for(lock, kMaskPoll);
    lock.unlock();
    NotifyAll(cancelled);

    absl::Status status = has_work ? Launch(std::move(step)) : absl::OkStatus();
    if (status.ok() && queued_.size() > (has_work ? steps_ahead : 0)) status = CompleteOldestStep();
    if (!status.ok()) HVM_RETURN_IF_ERROR(Recover(status));
  }
}

// A mask follows from the token before, which the host has yet to see. So the model's body is
// queued first, and the masks are worked out while it runs. No kernel waits for them: if they are
// late, the device's queue only runs dry.
absl::Status Generator::Launch(Step step) {
  const bool is_masked = IsMasked(step);
  if (!is_masked) AddBiases(step);
  Step& queued = queued_.emplace_back(std::move(step));
  HVM_RETURN_IF_ERROR(CatchingOutOfMemory([&] { return runner_->Submit(queued); }));
  if (!is_masked) return absl::OkStatus();
  if (queued_.size() > 1) HVM_RETURN_IF_ERROR(CompleteOldestStep());
  AddMasks(queued);
  AddBiases(queued);
  return CatchingOutOfMemory([&] { return runner_->Sample(queued); });
}

void Generator::AddMasks(Step& step) {
  for (Row& row : step) {
    const Sequence& sequence = *row.sequence;
    if (!row.samples || sequence.matcher == nullptr || IsVoid(row)) continue;
    if (!sequence.matcher->Await()) {
      row.count_row = -1;
      const std::scoped_lock lock(mutex_);
      scheduler_.Postpone(row.sequence);
    } else if (const absl::Status& status = sequence.matcher->status(); !status.ok()) {
      sequence.generation->Close(Finish::kFailed, Prefixed(kCannotEnforce, status));
    } else {
      row.mask = sequence.matcher->mask();
    }
  }
}

void Generator::AddBiases(Step& step) const {
  for (Row& row : step) {
    if (!row.samples) continue;
    const Sequence& sequence = *row.sequence;
    // `min_tokens` yields to a constraint that allows nothing more.
    const bool must_end = !row.mask.empty() && sequence.matcher->must_end();
    row.biases = BiasesAfter(language_.description, sequence.decoding, sequence.tokens,
                             must_end ? INT32_MAX : row.length() - sequence.prompt_length);
  }
}

absl::Status Generator::CompleteOldestStep() {
  const Step& step = queued_.front();
  HVM_ASSIGN_OR_RETURN(std::vector<Token> tokens,
                       CatchingOutOfMemory([&] { return runner_->Collect(step); }));
  std::vector<std::shared_ptr<Sequence>> with_news;
  {
    // A reader that has seen its last token finds that its pages are back.
    const std::scoped_lock lock(mutex_);
    std::span<Token> rest = tokens;
    for (const Row& row : step) {
      Deliver(row, rest.first(row.reports));
      rest = rest.subspan(row.reports);
    }
    with_news = scheduler_.RemoveIf(IsClosed);
  }
  for (const Row& row : step) {
    if (row.reports > 0) with_news.push_back(row.sequence);
  }
  NotifyAll(with_news);
  queued_.pop_front();
  return absl::OkStatus();
}

void Generator::Deliver(const Row& row, std::span<Token> tokens) {
  Sequence& sequence = *row.sequence;
  Generation& generation = *sequence.generation;
  for (Token& token : tokens) {
    if (IsVoid(row)) return;
    if (std::isnan(token.log_probability)) {
      const absl::Status failure = NotFinite(sequence.delivered);
      if (!scheduler_.Quarantine(row.sequence)) generation.Close(Finish::kFailed, failure);
    } else if (sequence.delivered == row.length() && IsBanned(token.id, row)) {
      generation.Close(
          Finish::kFailed,
          Invalid("every token ", row.mask.empty() ? "" : "that the constraint allows ",
                  "is banned at position ", sequence.delivered,
                  "; ban fewer with `logit_bias` or `min_tokens`"));
    } else {
      const int32_t id = token.id;
      const bool is_masked = !row.mask.empty() && sequence.delivered == row.length();
      scheduler_.Commit(sequence, id);
      generation.set_cached_tokens(sequence.reused);
      generation.Append(std::move(token));
      if (is_masked && !generation.is_closed()) sequence.matcher->Advance(id);
    }
  }
}

// A step may fail for its size, for one of its sequences or by chance, and leave the device
// unharmed. Halving the steps either gets past the failure or leaves one sequence to fail alone.
absl::Status Generator::Recover(const absl::Status& failure) {
  const bool lacks_memory = absl::IsResourceExhausted(failure);
  if (absl::Status device = runner_->Discard(); !device.ok()) {
    // The first error names what broke the device, unless it is one that cannot have.
    return lacks_memory || absl::IsInvalidArgument(failure) ? device : failure;
  }

  // A kernel's error may come from either of the queued steps.
  std::set<std::shared_ptr<Sequence>> suspects;
  int32_t most_rows = 0;
  int32_t most_tokens = 0;
  for (const Step& step : queued_) {
    int32_t tokens = 0;
    for (const Row& row : step) {
      suspects.insert(row.sequence);
      tokens += static_cast<int32_t>(row.tokens.size());
    }
    most_rows = std::max(most_rows, static_cast<int32_t>(step.size()));
    most_tokens = std::max(most_tokens, tokens);
  }

  const std::scoped_lock lock(mutex_);
  scheduler_.Abandon(std::exchange(queued_, {}));
  if (lacks_memory && most_tokens > 1) {
    scheduler_.Narrow(most_tokens / 2, most_tokens / 2);
  } else if (suspects.size() > 1) {
    scheduler_.Narrow(std::max(most_rows / 2, 1), most_tokens);
  } else {
    (*suspects.begin())->generation->Close(Finish::kFailed, failure);
    scheduler_.Widen();
  }
  return absl::OkStatus();
}

// It may follow an exception, so it neither allocates nor relies on the scheduler.
void Generator::CloseAll(const absl::Status& failure) {
  std::unique_lock lock(mutex_);
  health_ = failure;
  const auto generations = std::move(generations_);
  lock.unlock();
  for (const std::weak_ptr<Generation>& submitted : generations) {
    const std::shared_ptr<Generation> generation = submitted.lock();
    if (generation == nullptr) continue;
    generation->Close(failure.ok() ? Finish::kCancelled : Finish::kFailed, failure);
    generation->Notify();
  }
}

}  // namespace hvm::vm::llm
