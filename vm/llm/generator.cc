#include "vm/llm/generator.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <functional>
#include <new>
#include <set>
#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

absl::Status CheckDecoding(const Decoding& decoding, int32_t vocabulary) {
  for (const schema::SamplingOption& option : schema::kSamplingOptions) {
    HVM_RETURN_IF_ERROR(CheckSampling(option, option.Get(decoding.sampling)));
  }
  if (decoding.alternatives >= 0 && decoding.alternatives <= vocabulary) return absl::OkStatus();
  return Invalid("`alternatives` is ", decoding.alternatives, "; give 0 to the vocabulary's size");
}

absl::Status CheckStopStrings(const std::vector<std::string>& stops, const Language& language) {
  if (stops.empty()) return absl::OkStatus();
  // They are matched on the thread that serves every request.
  constexpr size_t kMaxStops = 1024;
  constexpr size_t kMaxStopBytes = 4096;
  if (stops.size() > kMaxStops) {
    return Invalid("there are ", stops.size(), " stop strings, but the limit is ", kMaxStops);
  }
  for (const std::string& stop : stops) {
    if (stop.empty()) return Invalid("a stop string is empty; leave it out");
    if (stop.size() > kMaxStopBytes) {
      return Invalid("a stop string has ", stop.size(), " bytes, but the limit is ", kMaxStopBytes);
    }
    if (text::ValidPrefix(stop) < stop.size()) return Invalid("a stop string is not UTF-8");
  }
  return Prefixed("cannot use stop strings", language.tokenizer.status());
}

// For a runner's calls, which Discard undoes wherever they stopped.
template <typename Call>
auto CatchingOutOfMemory(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return OutOfMemory("out of host memory");
  }
}

bool IsClosed(const Sequence& sequence) { return sequence.generation->is_closed(); }

// A request that another thread cancelled gets no further token, yet its reader must learn of it.
void NotifyAll(const std::vector<std::shared_ptr<Sequence>>& sequences) {
  for (const std::shared_ptr<Sequence>& sequence : sequences) sequence->generation->Notify();
}

}  // namespace

absl::Status CheckSampling(const schema::SamplingOption& option, double value) {
  if (!(value >= option.range.min && value <= option.range.max)) {
    return Invalid("`", option.name, "` is ", value, "; give ", option.range.text);
  }
  if (!option.is_integer() || value == std::floor(value)) return absl::OkStatus();
  return Invalid("`", option.name, "` is ", value, "; give a whole number");
}

Generator::Generator(Language language, std::unique_ptr<Runner> runner, bool reuses_prefixes)
    : language_(std::move(language)),
      runner_(std::move(runner)),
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

absl::StatusOr<std::shared_ptr<Generation>> Generator::Submit(const Request& request) {
  HVM_RETURN_IF_ERROR(language_.CheckIds(request.prompt));
  HVM_RETURN_IF_ERROR(language_.CheckIds(request.answer));
  HVM_RETURN_IF_ERROR(CheckDecoding(request.decoding, language_.description.vocabulary));
  HVM_RETURN_IF_ERROR(CheckStopStrings(request.stop_strings, language_));
  HVM_ASSIGN_OR_RETURN(const int32_t max_length, MaxLength(request));
  auto generation = std::make_shared<Generation>(request, language_);
  auto sequence = std::make_shared<Sequence>(
      Sequence{.generation = generation,
               .decoding = request.decoding,
               .tokens = request.prompt,
               .prompt_length = static_cast<int32_t>(request.prompt.size()),
               .max_length = max_length,
               .answer = request.answer});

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

absl::StatusOr<int32_t> Generator::MaxLength(const Request& request) const {
  const int64_t prompt = std::ssize(request.prompt);
  const int64_t context = language_.description.context_length;
  if (prompt == 0) return Invalid("the prompt has no tokens; give at least one");
  if (request.max_tokens < 0) {
    return Invalid("`max_tokens` is ", request.max_tokens, "; give 1 or more, or 0 for no limit");
  }
  if (prompt >= context) {
    return Invalid("the prompt has ", prompt, " tokens, but the model's context holds ", context,
                   ", the answer included; shorten the prompt");
  }
  const int64_t given = std::ssize(request.answer);
  if (given > 0 && request.max_tokens > 0)
    return Invalid("give `answer` or `max_tokens`, not both");
  if (prompt + given > context) {
    return Invalid("the prompt and the given answer have ", prompt + given,
                   " tokens, but the model's context holds ", context);
  }
  const int64_t wanted = given > 0 ? given : request.max_tokens;
  const int64_t least = std::min(prompt + std::max<int64_t>(wanted, 1), context);
  if (least > scheduler_.capacity()) {
    return Invalid("the KV cache's budget holds ", scheduler_.capacity(), " tokens, but ", prompt,
                   " of prompt and ", least - prompt,
                   " of answer need more; raise the budget or ask for fewer");
  }
  return wanted == 0 ? scheduler_.capacity() : static_cast<int32_t>(least);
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
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [&] { return stopping_ || !scheduler_.is_idle() || !queued_.empty(); });
    if (stopping_) return absl::OkStatus();
    const auto cancelled = scheduler_.RemoveIf(IsClosed);
    Step step = scheduler_.Plan();
    const size_t steps_ahead = runner_->is_asynchronous() && !scheduler_.isolates() ? 1 : 0;
    lock.unlock();
    NotifyAll(cancelled);

    const bool has_work = !step.empty();
    absl::Status status;
    if (has_work) {
      queued_.push_back(std::move(step));
      status = CatchingOutOfMemory([&] { return runner_->Submit(queued_.back()); });
    }
    if (status.ok() && queued_.size() > (has_work ? steps_ahead : 0)) status = CompleteOldestStep();
    if (!status.ok()) HVM_RETURN_IF_ERROR(Recover(status));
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
    for (size_t i = 0; i < step.size(); ++i) {
      const Sequence& sequence = *step[i].sequence;
      if (!step[i].samples || IsClosed(sequence)) continue;
      scheduler_.Commit(step[i], tokens[i].id);
      sequence.generation->Append(std::move(tokens[i]), sequence);
    }
    with_news = scheduler_.RemoveIf(IsClosed);
  }
  for (const Row& row : step) {
    if (row.samples) with_news.push_back(row.sequence);
  }
  NotifyAll(with_news);
  queued_.pop_front();
  return absl::OkStatus();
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
