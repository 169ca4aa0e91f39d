#include "tools/cli/files.h"

#include <fcntl.h>

#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "schema/base/descriptor.h"
#include "schema/base/status.h"

namespace hvm::cli {

absl::StatusOr<std::string> ReadWholeFile(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string bytes;
  if (file.valid() && file.ReadToEnd(bytes)) return bytes;
  return absl::NotFoundError(absl::StrCat("cannot read ", path, ": ", ErrnoText()));
}

absl::Status WriteWholeFile(const std::filesystem::path& path,
                            const std::vector<std::string_view>& parts) {
  return StreamWholeFile(path, [&](const WritePart& write) {
    for (const std::string_view part : parts) HVM_RETURN_IF_ERROR(write(part));
    return absl::OkStatus();
  });
}

absl::Status StreamWholeFile(const std::filesystem::path& path,
                             const std::function<absl::Status(const WritePart&)>& produce) {
  const auto failure = [&] {
    return absl::UnavailableError(absl::StrCat("cannot write ", path.string(), ": ", ErrnoText()));
  };
  std::error_code reported_by_fopen;
  std::filesystem::create_directories(path.parent_path(), reported_by_fopen);
  std::FILE* file = std::fopen(path.c_str(), "wb");
  if (file == nullptr) return failure();
  absl::Status status = produce([&](std::string_view part) {
    return std::fwrite(part.data(), 1, part.size(), file) == part.size() ? absl::OkStatus()
                                                                         : failure();
  });
  if (std::fclose(file) != 0) status.Update(failure());
  return status;
}

absl::Status MakeEmptyFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && std::filesystem::is_empty(folder, error)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("cannot write into ", folder.string(), ": ",
                   error ? error.message() : "it is not empty; name a new folder"));
}

absl::Status RequireDistinct(const std::string& output, const std::string& input) {
  std::error_code missing;
  if (!std::filesystem::equivalent(output, input, missing)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("writing ", output, " would replace ", input, "; name another file"));
}

std::string FileName(std::string_view name) {
  constexpr size_t kLongest = 100;
  std::string safe;
  for (const char c : name.substr(0, kLongest)) {
    const bool is_inner_dot = c == '.' && !safe.empty() && safe.back() != '.';
    safe += absl::ascii_isalnum(c) || c == '-' || is_inner_dot ? c : '_';
  }
  return safe.empty() ? "_" : safe;
}

}  // namespace hvm::cli
