#include "vm/llm/constraint/mask_workers.h"

#include <algorithm>
#include <exception>
#include <utility>

namespace hvm::vm::llm {
namespace {

constexpr size_t kMostMaskThreads = 64;

}  // namespace

MaskWorkers::MaskWorkers(int threads_per_grammar) : threads_per_grammar_(threads_per_grammar) {
  running_.reserve(kMostMaskThreads);  // So that a worker allocates nothing.
  threads_.emplace_back(&MaskWorkers::Serve, this);
}

MaskWorkers::~MaskWorkers() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

// Whenever a job can start, a thread is on its way to it, and that one calls the next. So the
// generator wakes about one thread in a step, however many masks it asks for.
void MaskWorkers::Post(const void* grammar, std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  const bool has_called = NextJob() != waiting_.end();
  waiting_.push_back({grammar, std::move(work)});
  if (!has_called) CallThread();
}

std::deque<MaskWorkers::Job>::iterator MaskWorkers::NextJob() {
  return std::ranges::find_if(waiting_, [&](const Job& job) {
    return std::ranges::count(running_, job.grammar) < threads_per_grammar_;
  });
}

void MaskWorkers::CallThread() {
  if (NextJob() == waiting_.end()) return;
  if (running_.size() < threads_.size()) return wake_.notify_one();
  try {
    if (threads_.size() < kMostMaskThreads) threads_.emplace_back(&MaskWorkers::Serve, this);
  } catch (const std::exception&) {
    return;  // The job waits for one of the threads that there are.
  }
}

void MaskWorkers::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [&] { return stopping_ || NextJob() != waiting_.end(); });
    if (stopping_) return;
    const auto next = NextJob();
    const Job job = std::move(*next);
    waiting_.erase(next);
    running_.push_back(job.grammar);
    CallThread();
    lock.unlock();
    job.work();
    lock.lock();
    running_.erase(std::ranges::find(running_, job.grammar));
  }
}

}  // namespace hvm::vm::llm
