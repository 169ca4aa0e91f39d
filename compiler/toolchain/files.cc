#include "compiler/toolchain/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "schema/base/descriptor.h"
#include "schema/base/replacement.h"

namespace hvm::toolchain {

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  if (file.valid() && file.ReadToEnd(bytes)) return bytes;
  return absl::NotFoundError(absl::StrCat("cannot read ", path, ": ", ErrnoText()));
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  std::error_code reported_by_open;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), reported_by_open);
  const std::string draft = absl::StrCat(path, ".", absl::Hex(std::random_device()()));
  Descriptor file = CreateReplacement(draft, O_CREAT | O_EXCL, path);
  const bool is_ours = file.valid();
  if (is_ours && file.WriteAt(0, std::as_bytes(std::span(bytes))) && close(file.Release()) == 0 &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  const std::string reason = ErrnoText();
  if (is_ours) std::remove(draft.c_str());
  return absl::PermissionDeniedError(absl::StrCat("cannot write ", path, ": ", reason));
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::Create() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string parent = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
  // The watchdog comes first, so that the folder is never without one.
  std::random_device random;
  TemporaryFolder folder(
      absl::StrCat(parent, "/hidet-vm-", absl::Hex(random()), absl::Hex(random())));
  if (mkdir(folder.path_.c_str(), 0700) == 0) return folder;
  folder.path_.clear();
  return absl::PermissionDeniedError(absl::StrCat("cannot make a folder in ", parent, ": ",
                                                  ErrnoText(), "; set TMPDIR to a writable one"));
}

TemporaryFolder::TemporaryFolder(std::string path) : path_(std::move(path)), watchdog_(path_) {}

TemporaryFolder::TemporaryFolder(TemporaryFolder&& other) noexcept
    : path_(std::exchange(other.path_, "")), watchdog_(std::move(other.watchdog_)) {}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace hvm::toolchain
