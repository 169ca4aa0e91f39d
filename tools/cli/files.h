// Whole files, and folders of them, for the commands that write down what they find.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace hvm::cli {

absl::StatusOr<std::string> ReadWholeFile(const std::string& path);
// Writes the parts one after another, and makes the folders on the way.
absl::Status WriteWholeFile(const std::filesystem::path& path,
                            const std::vector<std::string_view>& parts);
// Likewise, for parts that `produce` hands to its argument one at a time.
using WritePart = std::function<absl::Status(std::string_view part)>;
absl::Status StreamWholeFile(const std::filesystem::path& path,
                             const std::function<absl::Status(const WritePart&)>& produce);

// Fails if the folder exists and holds anything, so that old files are neither lost nor mistaken
// for new ones.
absl::Status MakeEmptyFolder(const std::filesystem::path& folder);
// Fails if writing `output` would replace `input`.
absl::Status RequireDistinct(const std::string& output, const std::string& input);

// `name` as one short part of a path: letters, digits, '_', '-', and '.' other than at the start.
// Different names may give the same one.
std::string FileName(std::string_view name);

}  // namespace hvm::cli
