// Runs another program, without a shell.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/base/descriptor.h"

namespace hvm::toolchain {

// Cleans up if this process dies, even by SIGKILL. It is a shell that waits for the end of a pipe,
// and then stops the programs that it watches and removes a folder. Destroying it dismisses it.
class Watchdog {
 public:
  // If no shell can be started, the result watches nothing.
  explicit Watchdog(const std::string& folder);
  Watchdog(Watchdog&& other) noexcept;
  ~Watchdog();

  // The process group of the programs that it watches, or -1.
  pid_t group() const { return process_; }

 private:
  Descriptor lifeline_;
  pid_t process_ = -1;
};

// Returns what the program wrote to its standard output and error. If it fails, that is in the
// error. The first word of `command` is looked for in $PATH; the error is NotFound if it is
// missing.
absl::StatusOr<std::string> RunProcess(std::vector<std::string> command,
                                       const Watchdog* watchdog = nullptr);

}  // namespace hvm::toolchain
