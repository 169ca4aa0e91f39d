// A file that is replaced by a rename should stay as private, or as shared, as it was.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <string>

#include "schema/base/descriptor.h"

namespace hvm {

// Opens a new file for writing, to be renamed to `replaced` later. It takes the mode, access list
// and, as far as this user may, the owner and group of any file that is there. `flags` say how to
// create `path`, as in O_CREAT | O_EXCL. On failure, the result is invalid and errno is set.
inline Descriptor CreateReplacement(const std::string& path, int flags,
                                    const std::string& replaced) {
  struct stat old = {};
  const bool exists = stat(replaced.c_str(), &old) == 0;
  Descriptor file(open(path.c_str(), flags | O_WRONLY | O_CLOEXEC, exists ? 0600 : 0666));
  if (!file.valid() || !exists) return file;

  const bool keeps_group = fchown(file.get(), old.st_uid, old.st_gid) == 0 ||
                           fchown(file.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::string list(4096, '\0');
  const ssize_t size = getxattr(replaced.c_str(), kAccessList, list.data(), list.size());
  if (size > 0 && keeps_group) {
    fsetxattr(file.get(), kAccessList, list.data(), size, 0);
  } else {
    fremovexattr(file.get(), kAccessList);  // The folder may have given it one.
  }
  // Another group gets no more than everyone had.
  const mode_t group = keeps_group ? S_IRWXG : (old.st_mode & S_IRWXO) << 3;
  fchmod(file.get(), old.st_mode & (S_IRWXU | group | S_IRWXO));
  return file;
}

}  // namespace hvm
