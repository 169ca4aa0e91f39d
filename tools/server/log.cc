#include "tools/server/log.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

namespace hvm::server {
namespace {

constexpr size_t kMaxBacklogLines = 1024;
constexpr std::chrono::seconds kLastWait(1);

// Not through stdio, whose lock a stuck write would hold while the process exits.
bool WriteWhole(std::string_view text) {
  while (!text.empty()) {
    const ssize_t size = write(STDERR_FILENO, text.data(), text.size());
    if (size < 0 && errno != EINTR) return false;
    if (size > 0) text.remove_prefix(size);
  }
  return true;
}

}  // namespace

struct Log::Backlog {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> lines;  // The first stays until it has been written.
  bool is_closed = false;
  std::atomic<int64_t> dropped = 0;

  void Drain() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return is_closed || !lines.empty(); });
      if (lines.empty()) return;
      const std::string line = std::move(lines.front());
      lock.unlock();
      if (!WriteWhole(line)) ++dropped;
      lock.lock();
      lines.pop_front();
      changed.notify_all();
    }
  }
};

Log::Log() : backlog_(std::make_shared<Backlog>()) {
  std::thread(&Backlog::Drain, backlog_).detach();
}

Log::~Log() {
  std::unique_lock lock(backlog_->mutex);
  backlog_->is_closed = true;
  backlog_->changed.notify_all();
  backlog_->changed.wait_for(lock, kLastWait, [&] { return backlog_->lines.empty(); });
}

void Log::Write(std::string line) {
  const std::scoped_lock lock(backlog_->mutex);
  if (backlog_->lines.size() == kMaxBacklogLines) {
    ++backlog_->dropped;
    return;
  }
  backlog_->lines.push_back(std::move(line));
  backlog_->changed.notify_all();
}

int64_t Log::dropped() const { return backlog_->dropped; }

}  // namespace hvm::server
