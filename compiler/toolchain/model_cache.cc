#include "compiler/toolchain/model_cache.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "compiler/toolchain/cache_files.h"
#include "schema/base/status.h"
#include "schema/container.h"

namespace hvm::toolchain {
namespace {

constexpr uint32_t kDefaultModelMegabytes = 50'000;

// Each key has two locks. Whoever holds its entry shares the first, and whoever writes it has the
// second.
enum class Role : uint8_t { kHolder, kWriter };

// The locks are bytes of one empty file, so that none is ever left behind or removed while in use.
// Where a file system has no locks, processes only repeat each other's work.
bool LockKey(const Descriptor& locks, const std::string& key, Role role, int16_t type, bool waits) {
  const off_t place = 2 * std::stoll(key.substr(0, 15), nullptr, 16) + static_cast<int>(role);
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = place, .l_len = 1};
  while (fcntl(locks.get(), waits ? F_OFD_SETLKW : F_OFD_SETLK, &lock) != 0) {
    if (errno != EINTR) return errno != EAGAIN && errno != EACCES;
  }
  return true;
}

}  // namespace

absl::StatusOr<ModelEntry> ModelEntry::Hold(const std::string& directory, const std::string& key) {
  ModelEntry entry;
  entry.directory_ = directory;
  entry.key_ = key;
  entry.path_ = absl::StrCat(directory, "/", key, kModelSuffix);
  HVM_ASSIGN_OR_RETURN(entry.limit_, CacheLimit("HVM_MODEL_CACHE_MAX_MB", kDefaultModelMegabytes));
  // A cache that cannot be written still gives what it has.
  std::error_code reported_by_fill;
  std::filesystem::create_directories(directory, reported_by_fill);
  entry.locks_ =
      Descriptor(open((directory + "/models.lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  LockKey(entry.locks_, key, Role::kHolder, F_RDLCK, /*waits=*/true);
  return entry;
}

bool ModelEntry::Find() const {
  if (!schema::Container::Open(path_).ok()) return false;
  utimensat(AT_FDCWD, path_.c_str(), nullptr, 0);
  return true;
}

absl::Status ModelEntry::Fill(const std::function<absl::Status(const std::string&)>& write,
                              const std::function<void()>& on_wait) const {
  if (!LockKey(locks_, key_, Role::kWriter, F_WRLCK, /*waits=*/false)) {
    on_wait();
    LockKey(locks_, key_, Role::kWriter, F_WRLCK, /*waits=*/true);
  }
  const std::string draft = absl::StrCat(path_, ".", absl::Hex(std::random_device()()));
  const absl::Cleanup finish = [&] {
    std::remove(draft.c_str());
    LockKey(locks_, key_, Role::kWriter, F_UNLCK, /*waits=*/false);
  };
  if (Find()) return absl::OkStatus();
  const auto unwritable = [&] {
    return absl::PermissionDeniedError(absl::StrCat("cannot write in the cache ", directory_, ": ",
                                                    ErrnoText(),
                                                    "; set XDG_CACHE_HOME to a writable folder"));
  };
  if (access(directory_.c_str(), W_OK) != 0) return unwritable();
  HVM_RETURN_IF_ERROR(write(draft));
  if (std::rename(draft.c_str(), path_.c_str()) != 0) return unwritable();
  Trim();
  return absl::OkStatus();
}

void ModelEntry::Trim() const {
  for (const CacheFile& file : ExcessCacheFiles(directory_, kModelSuffix, limit_)) {
    if (file.key == key_) continue;
    if (!LockKey(locks_, file.key, Role::kHolder, F_WRLCK, /*waits=*/false)) continue;
    std::remove(file.path.c_str());
    LockKey(locks_, file.key, Role::kHolder, F_UNLCK, /*waits=*/false);
  }
}

}  // namespace hvm::toolchain
