// Whole compiled models, in the kernel cache's folder and under a limit of their own. Any number of
// threads and processes may share them.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/base/descriptor.h"

namespace hvm::toolchain {

// The place of one model. While the object lives, no process removes that model to make room.
class ModelEntry {
 public:
  // A key is a Digest of all that the file depends on.
  static absl::StatusOr<ModelEntry> Hold(const std::string& directory, const std::string& key);

  const std::string& path() const { return path_; }

  // Whether a file that opens is there. It counts as a use.
  bool Find() const;

  // Unless the file is there, has `write` make it under another name, and then removes the least
  // recently used models beyond the limit. If another process is making it, this calls `on_wait`
  // and waits for that one.
  absl::Status Fill(const std::function<absl::Status(const std::string& draft)>& write,
                    const std::function<void()>& on_wait) const;

 private:
  ModelEntry() = default;
  void Trim() const;

  std::string directory_;
  std::string key_;
  std::string path_;
  uint64_t limit_ = 0;
  Descriptor locks_;
};

}  // namespace hvm::toolchain
