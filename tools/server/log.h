// Writes lines to standard error from a thread of its own, so that a reader which has stopped
// reading stops nothing else.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace hvm::server {

class Log {
 public:
  Log();
  // Waits a moment for the lines that are left.
  ~Log();

  // Never waits. The line is dropped if too many are unwritten.
  void Write(std::string line);
  int64_t dropped() const;

 private:
  struct Backlog;

  const std::shared_ptr<Backlog> backlog_;  // A thread that is stuck in a write outlives the log.
};

}  // namespace hvm::server
