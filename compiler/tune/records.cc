#include "compiler/tune/records.h"

#include <filesystem>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "compiler/toolchain/files.h"
#include "schema/status.h"

namespace hvm::tune {

absl::StatusOr<Records> Records::Read(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(const std::string text, toolchain::ReadFile(path));
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  Records records;
  records.path_ = path;
  records.cut_short_ = !lines.back().empty();
  records.whole_bytes_ = text.size() - lines.back().size();
  lines.pop_back();
  for (std::string& line : lines) absl::StripTrailingAsciiWhitespace(&line);
  if (lines.empty() || !lines.front().starts_with("# ")) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is not a file of tuning records: its first line does not name a GPU", path));
  }
  records.gpu_ = lines.front().substr(2);
  for (size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].empty()) continue;
    const std::vector<std::string> fields = absl::StrSplit(lines[i], '\t');
    Record record;
    if (fields.size() != 5 || !absl::SimpleAtod(fields[2], &record.microseconds) ||
        !absl::SimpleAtoi(fields[3], &record.search_space)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("line %d of %s is not a tuning record; delete it", i + 1, path));
    }
    record.key = fields[0];
    record.candidate = fields[1];
    record.digest = fields[4];
    records.records_[record.key] = record;
  }
  return records;
}

absl::StatusOr<Records> Records::Open(const std::string& path, const std::string& gpu) {
  if (std::error_code error; !std::filesystem::exists(path, error)) {
    HVM_RETURN_IF_ERROR(toolchain::WriteFile(path, "# " + gpu + "\n"));
  }
  HVM_ASSIGN_OR_RETURN(Records records, Read(path));
  if (records.gpu_ != gpu) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s has tuning records of an %s, and this GPU is an %s; name another file, or compile from "
        "these with --search-space 0",
        path, records.gpu_, gpu));
  }
  return records;
}

const Record* Records::Find(const std::string& key) const {
  const auto found = records_.find(key);
  return found == records_.end() ? nullptr : &found->second;
}

std::map<std::string, std::string> Records::Choices() const {
  std::map<std::string, std::string> choices;
  for (const auto& [key, record] : records_) choices.emplace(key, record.candidate);
  return choices;
}

absl::Status Records::Add(const Record& record) {
  records_[record.key] = record;
  return Append(absl::StrFormat("%s\t%s\t%.2f\t%d\t%s\n", record.key, record.candidate,
                                record.microseconds, record.search_space, record.digest));
}

absl::Status Records::Append(const std::string& line) {
  std::error_code error;
  if (std::exchange(cut_short_, false)) std::filesystem::resize_file(path_, whole_bytes_, error);
  std::ofstream file(path_, std::ios::app);
  if (!error && file << line << std::flush) return absl::OkStatus();
  return absl::UnavailableError("cannot write the tuning records to " + path_);
}

}  // namespace hvm::tune
