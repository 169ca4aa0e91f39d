// What tuning has found on one model of GPU, in a text file that a machine without one can compile
// from. The first line is "# " and the GPU's name. Each other has a Record's fields between tabs,
// and replaces any earlier line with its key. Lines are added as they are found, so that tuning
// resumes after an interruption.
#pragma once

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace hvm::tune {

struct Record {
  static constexpr const char* kNoAlgorithm = "none";  // Where cuBLASLt has no candidate.

  std::string key;  // See schedule::cuda::Key.
  std::string candidate;
  double microseconds = 0;
  int search_space = 0;
  std::string digest;  // Of the code that was timed. Once that changes, the record is only a hint.
};

class Records {
 public:
  static absl::StatusOr<Records> Read(const std::string& path);
  // As Read, but a missing file is started, and one for another GPU is refused.
  static absl::StatusOr<Records> Open(const std::string& path, const std::string& gpu);

  const Record* Find(const std::string& key) const;
  // For Target::tuned.
  std::map<std::string, std::string> Choices() const;
  absl::Status Add(const Record& record);

 private:
  std::string path_;
  std::string gpu_;
  std::map<std::string, Record> records_;
};

}  // namespace hvm::tune
