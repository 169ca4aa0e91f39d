#include "compiler/toolchain/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "schema/base/descriptor.h"

namespace hvm::toolchain {
namespace {

// Returns the process's id, or -1 with errno set.
pid_t Spawn(std::vector<std::string>& command, const Descriptor& output) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  pid_t process = -1;
  const int error =
      posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  return error == 0 ? process : -1;
}

}  // namespace

absl::StatusOr<std::string> RunProcess(std::vector<std::string> command) {
  const auto cannot_run = [&] {
    return absl::StrCat("cannot run ", command[0], ": ", ErrnoText());
  };
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return absl::InternalError(cannot_run());
  const Descriptor reader(ends[0]);
  const pid_t process = Spawn(command, Descriptor(ends[1]));
  if (process < 0) {
    return errno == ENOENT ? absl::NotFoundError(cannot_run()) : absl::InternalError(cannot_run());
  }

  std::string output;
  reader.ReadToEnd(output);
  // In a host program that ignores SIGCHLD there is no status to wait for, and this stays 0.
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return output;
  const std::string end = WIFSIGNALED(status)
                              ? absl::StrCat("was killed by signal ", WTERMSIG(status))
                              : absl::StrCat("exited with status ", WEXITSTATUS(status));
  return absl::InternalError(absl::StrCat(command[0], " ", end, "\n", output));
}

}  // namespace hvm::toolchain
