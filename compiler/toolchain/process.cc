#include "compiler/toolchain/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"

namespace hvm::toolchain {
namespace {

// A compiler removes its own temporary files at SIGTERM. As it dies it may still add a file to the
// folder, which fails the first removal.
constexpr const char* kWatchdogScript = R"(
  trap '' HUP INT TERM
  read -r nothing
  kill -TERM 0
  command -p rm -rf -- "$1" || { command -p sleep 1; command -p rm -rf -- "$1"; })";

struct SpawnOptions {
  int input = -1;  // These two are descriptors, or -1 for /dev/null.
  int output = -1;
  pid_t group = -1;  // 0 starts a new process group, and -1 stays in this one.
};

// Returns the process's id, or -1 with errno set.
pid_t Spawn(std::vector<std::string>& command, const SpawnOptions& options) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const int given = stream == STDIN_FILENO ? options.input : options.output;
    if (given >= 0) posix_spawn_file_actions_adddup2(&actions, given, stream);
  }
  if (options.input < 0)
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (options.output < 0) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  }

  // The host program may block or ignore SIGTERM.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGTERM);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setpgroup(&attributes, options.group);
  const int joins = options.group >= 0 ? POSIX_SPAWN_SETPGROUP : 0;
  posix_spawnattr_setflags(
      &attributes, static_cast<int16_t>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | joins));

  pid_t process = -1;
  const int error =
      posix_spawnp(&process, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0 ? process : -1;
}

// In a host program that ignores SIGCHLD there is no status to wait for, and this gives 0.
int WaitForExit(pid_t process) {
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

}  // namespace

Watchdog::Watchdog(const std::string& folder) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  lifeline_ = Descriptor(ends[1]);
  std::vector<std::string> command = {"/bin/sh", "-c", kWatchdogScript, "hidet-vm-watchdog",
                                      folder};
  process_ = Spawn(command, {.input = Descriptor(ends[0]).get(), .group = 0});
}

Watchdog::Watchdog(Watchdog&& other) noexcept
    : lifeline_(std::move(other.lifeline_)), process_(std::exchange(other.process_, -1)) {}

Watchdog::~Watchdog() {
  if (process_ < 0) return;
  kill(process_, SIGKILL);
  WaitForExit(process_);
}

absl::StatusOr<std::string> RunProcess(std::vector<std::string> command, const Watchdog* watchdog) {
  const auto cannot_run = [&] {
    return absl::StrCat("cannot run ", command[0], ": ", ErrnoText());
  };
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::InternalError(cannot_run());
  const Descriptor reader(ends[0]);
  const pid_t process = Spawn(command, {.output = Descriptor(ends[1]).get(),
                                        .group = watchdog == nullptr ? -1 : watchdog->group()});
  if (process < 0) {
    return errno == ENOENT ? absl::NotFoundError(cannot_run()) : absl::InternalError(cannot_run());
  }

  std::string output;
  reader.ReadToEnd(output);
  const int status = WaitForExit(process);
  if (status == 0) return output;
  const std::string end = WIFSIGNALED(status)
                              ? absl::StrCat("was killed by signal ", WTERMSIG(status))
                              : absl::StrCat("exited with status ", WEXITSTATUS(status));
  return absl::InternalError(absl::StrCat(command[0], " ", end, "\n", output));
}

}  // namespace hvm::toolchain
