#include "tools/server/runners.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"

namespace hvm::server {
namespace {

// While one runner tokenizes or copies, the other keeps a GPU busy.
constexpr int kGpuRunners = 2;
constexpr size_t kBatchPassages = 256;

bool JoinsBatch(const std::vector<Job>& batch, const Job& next) {
  size_t passages = next.passages.size();
  for (const Job& job : batch) passages += job.passages.size();
  return batch.front().on_encoded && next.on_encoded && passages <= kBatchPassages;
}

bool IsWanted(std::span<const Job> batch) {
  return std::ranges::any_of(batch, [](const Job& job) { return job.is_wanted(); });
}

void Encode(Encoder& encoder, std::span<Job> batch) {
  std::vector<Passage> passages;
  for (const Job& job : batch) {
    passages.insert(passages.end(), job.passages.begin(), job.passages.end());
  }
  const Tensors outputs = encoder.Run(passages);
  const auto width = static_cast<size_t>(outputs[0].shape.at(1));
  const auto* values = static_cast<const float*>(outputs[0].data);
  const auto* lengths = static_cast<const int32_t*>(outputs[1].data);
  for (const Job& job : batch) {
    std::vector<Encoded> rows;
    for (; rows.size() < job.passages.size(); values += width) {
      rows.push_back({{values, width}, *lengths++});
    }
    try {
      job.on_encoded(rows);
    } catch (const std::exception& error) {
      job.on_error(error);
    }
  }
}

}  // namespace

Runners::Runners(const Model& model, int count, ExecutorOptions options) {
  if (count == 0) count = model.device() == "cpu" ? 1 : kGpuRunners;
  const bool is_encoder = model.kind() == HVM_MODEL_ENCODER;
  if (options.max_run_bytes > 0) {
    const int arenas = is_encoder ? 2 * count : count;
    options.max_run_bytes = std::max<int64_t>(options.max_run_bytes / arenas, 1);
  }
  for (int i = 0; i < count; ++i) {
    Runner& runner = runners_.emplace_back(Runner{Executor(model, options)});
    if (is_encoder) runner.encoder.emplace(model, options);
  }
  const auto work = [this](int thread, std::vector<Job>& batch) {
    std::erase_if(batch, [](const Job& job) { return !job.is_wanted(); });
    if (batch.empty()) return;
    ++batches_;
    requests_ += std::ssize(batch);
    Run(runners_[thread], batch);
  };
  queue_.emplace(count, work, JoinsBatch);
}

void Runners::CancelUnwanted() {
  const std::scoped_lock lock(mutex_);
  for (const Runner& runner : runners_) {
    if (runner.canceller != nullptr && !IsWanted(runner.batch)) runner.canceller->Cancel();
  }
}

void Runners::Run(Runner& runner, std::span<Job> batch) {
  try {
    RunWhileWanted(runner, batch);
  } catch (const std::exception& error) {
    if (batch.size() == 1) return batch.front().on_error(error);
    // One bad passage fails a whole batch, before any of it is run.
    Run(runner, batch.first(batch.size() / 2));
    Run(runner, batch.subspan(batch.size() / 2));
  }
}

void Runners::RunWhileWanted(Runner& runner, std::span<Job> batch) {
  const Canceller canceller;
  const auto publish = [&](std::span<const Job> jobs, const Canceller* stopper) {
    const std::scoped_lock lock(mutex_);
    runner.batch = jobs;
    runner.canceller = stopper;
  };
  publish(batch, &canceller);
  const absl::Cleanup withdraw = [&] { publish({}, nullptr); };
  // Only now, so that a client which leaves is seen either here or by CancelUnwanted.
  if (!IsWanted(batch)) return;
  if (batch.front().on_encoded) {
    runner.encoder.value().SetCanceller(&canceller);
    return Encode(runner.encoder.value(), batch);
  }
  runner.executor.SetCanceller(&canceller);
  batch.front().on_outputs(runner.executor.Run(batch.front().inputs));
}

}  // namespace hvm::server
