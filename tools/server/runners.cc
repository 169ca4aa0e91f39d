#include "tools/server/runners.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace hvm::server {
namespace {

// While one runner tokenizes or copies, the other keeps a GPU busy.
constexpr int kGpuRunners = 2;
constexpr size_t kBatchPassages = 256;
// About one of the encoder's own batches, so that slices cost little throughput.
constexpr size_t kSliceTokens = 16384;
constexpr size_t kProseBytesPerToken = 4;

size_t LikelyTokens(const Passage& passage) {
  const size_t bytes =
      (passage.text ? passage.text->size() : 0) + (passage.pair ? passage.pair->size() : 0);
  return bytes / kProseBytesPerToken + passage.tokens.size();
}

bool JoinsBatch(const std::vector<QueuedJob>& batch, const QueuedJob& next) {
  size_t passages = next.NextSlice().size();
  for (const QueuedJob& queued : batch) passages += queued.NextSlice().size();
  return batch.front().job.on_encoded && next.job.on_encoded && passages <= kBatchPassages;
}

bool IsWanted(std::span<const QueuedJob> batch) {
  return std::ranges::any_of(batch, [](const QueuedJob& queued) { return queued.job.is_wanted(); });
}

void AnswerPassages(QueuedJob& queued, size_t width) {
  queued.is_answered = true;
  try {
    std::vector<Encoded> rows;
    for (const int32_t length : queued.lengths) {
      rows.push_back({std::span(queued.values).subspan(rows.size() * width, width), length});
    }
    queued.job.on_encoded(rows);
  } catch (const std::exception& error) {
    queued.job.on_error(error);
  }
}

void EncodeSlices(Encoder& encoder, std::span<QueuedJob> batch) {
  std::vector<Passage> passages;
  for (QueuedJob& queued : batch) {
    for (const size_t index : queued.NextSlice()) passages.push_back(queued.job.passages[index]);
  }
  const Tensors outputs = encoder.Run(passages);
  const auto width = static_cast<size_t>(outputs[0].shape.at(1));
  const auto* values = static_cast<const float*>(outputs[0].data);
  const auto* lengths = static_cast<const int32_t*>(outputs[1].data);
  for (QueuedJob& queued : batch) queued.values.resize(queued.order.size() * width);
  for (QueuedJob& queued : batch) {
    for (const size_t index : queued.NextSlice()) {
      std::copy_n(values, width, queued.values.data() + index * width);
      values += width;
      queued.lengths[index] = *lengths++;
      ++queued.done;
    }
    if (queued.done == queued.order.size()) AnswerPassages(queued, width);
  }
}

// Empty if they depend on the data, or if the inputs are wrong, which the run then says.
std::optional<Tensors> KnownShapes(const Executor& executor, const std::vector<Tensor>& inputs) {
  try {
    return executor.OutputShapes(inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

// A slice that fails is halved until the passage at fault is alone, and so can be named.
void NarrowOrFail(QueuedJob& queued, const std::exception& error) {
  const std::span<const size_t> slice = queued.NextSlice();
  if (slice.size() > 1) {
    queued.slice_limit = slice.size() / 2;
    return;
  }
  queued.is_answered = true;
  const auto* failure = dynamic_cast<const Error*>(&error);
  if (failure == nullptr || queued.order.size() <= 1) return queued.job.on_error(error);
  queued.job.on_error(
      Error(failure->kind(), absl::StrCat("passage ", slice.front(), ": ", error.what())));
}

}  // namespace

QueuedJob::QueuedJob(Job given)
    : job(std::move(given)),
      order(job.passages.size()),
      slice_limit(kBatchPassages),
      lengths(order.size()) {
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t index) { return LikelyTokens(job.passages[index]); });
}

std::span<const size_t> QueuedJob::NextSlice() const {
  const std::span<const size_t> rest = std::span(order).subspan(done);
  if (rest.empty()) return rest;
  const size_t longest = std::clamp<size_t>(LikelyTokens(job.passages[rest[0]]), 1, kSliceTokens);
  return rest.first(std::min({rest.size(), slice_limit, kSliceTokens / longest}));
}

Runners::Runners(const Model& model, int count, ExecutorOptions options)
    : runners_(NewRunners(model, count, options)),
      queue_(static_cast<int>(runners_.size()), std::bind_front(&Runners::TakeTurn, this),
             JoinsBatch) {}

std::vector<Runners::Runner> Runners::NewRunners(const Model& model, int count,
                                                 ExecutorOptions options) {
  if (count == 0) count = model.device() == "cpu" ? 1 : kGpuRunners;
  const bool is_encoder = model.kind() == HVM_MODEL_ENCODER;
  if (options.max_run_bytes > 0) {
    const int arenas = is_encoder ? 2 * count : count;
    options.max_run_bytes = std::max<int64_t>(options.max_run_bytes / arenas, 1);
  }
  std::vector<Runner> runners;
  for (int i = 0; i < count; ++i) {
    Runner& runner = runners.emplace_back(Runner{Executor(model, options)});
    if (is_encoder) runner.encoder.emplace(model, options);
  }
  return runners;
}

void Runners::TakeTurn(int thread, std::vector<QueuedJob>& batch) {
  std::erase_if(batch, [](const QueuedJob& queued) { return !queued.job.is_wanted(); });
  if (batch.empty()) return;
  ++batches_;
  requests_ += std::ssize(batch);
  Run(runners_[thread], batch);
  for (QueuedJob& queued : batch) {
    if (!queued.is_answered && queued.job.is_wanted()) queue_.Push(std::move(queued));
  }
}

void Runners::CancelUnwanted() {
  const std::scoped_lock lock(mutex_);
  for (const Runner& runner : runners_) {
    if (runner.canceller != nullptr && !IsWanted(runner.batch)) runner.canceller->Cancel();
  }
}

void Runners::Run(Runner& runner, std::span<QueuedJob> batch) {
  try {
    RunWhileWanted(runner, batch);
  } catch (const std::exception& error) {
    if (batch.size() == 1) return NarrowOrFail(batch.front(), error);
    // One bad passage fails a whole batch.
    Run(runner, batch.first(batch.size() / 2));
    Run(runner, batch.subspan(batch.size() / 2));
  }
}

void Runners::RunWhileWanted(Runner& runner, std::span<QueuedJob> batch) {
  const Canceller canceller;
  const auto publish = [&](std::span<const QueuedJob> jobs, const Canceller* stopper) {
    const std::scoped_lock lock(mutex_);
    runner.batch = jobs;
    runner.canceller = stopper;
  };
  publish(batch, &canceller);
  const absl::Cleanup withdraw = [&] { publish({}, nullptr); };
  // Only now, so that a client which leaves is seen either here or by CancelUnwanted.
  if (!IsWanted(batch)) return;
  const Job& job = batch.front().job;
  if (job.on_encoded) {
    runner.encoder.value().SetCanceller(&canceller);
    return EncodeSlices(runner.encoder.value(), batch);
  }
  runner.executor.SetCanceller(&canceller);
  if (const auto shapes = KnownShapes(runner.executor, job.inputs)) job.on_shapes(*shapes);
  job.on_outputs(runner.executor.Run(job.inputs));
  batch.front().is_answered = true;
}

}  // namespace hvm::server
