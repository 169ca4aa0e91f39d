// Whole files, and a folder to hold them for a while.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "compiler/toolchain/process.h"

namespace hvm::toolchain {

absl::StatusOr<std::string> ReadFile(const std::string& path);
// The file appears whole or not at all, though a process that is killed may leave a draft beside
// it, named with a further suffix. Makes the file's folders too.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

// A new folder under $TMPDIR or /tmp that only this user can enter. It is removed with its
// contents, even if this process is killed.
class TemporaryFolder {
 public:
  static absl::StatusOr<TemporaryFolder> Create();
  TemporaryFolder(TemporaryFolder&& other) noexcept;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  // For the programs that write in it.
  const Watchdog& watchdog() const { return watchdog_; }

 private:
  explicit TemporaryFolder(std::string path);

  std::string path_;  // Empty once moved from.
  Watchdog watchdog_;
};

}  // namespace hvm::toolchain
