// The threads that work out the masks of all of a generator's matchers.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace hvm::vm::llm {

// XGrammar cannot be interrupted, and one mask may take seconds. So each grammar may occupy only
// so many threads, and more are started for the others: a slow grammar holds up only its own users.
// They would gain little from more, since they would all compute the same uncached mask.
class MaskWorkers {
 public:
  explicit MaskWorkers(int threads_per_grammar);
  // Drops the jobs that have not been started.
  ~MaskWorkers();

  // `work` must not throw.
  void Post(const void* grammar, std::function<void()> work);

 private:
  struct Job {
    const void* grammar;
    std::function<void()> work;
  };

  void Serve();
  // These two need the lock.
  std::deque<Job>::iterator NextJob();
  void CallThread();

  const int threads_per_grammar_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Job> waiting_;
  std::vector<const void*> running_;  // The grammar of each job that has a thread.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace hvm::vm::llm
