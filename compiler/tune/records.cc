#include "compiler/tune/records.h"

#include <fcntl.h>
#include <sys/file.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "compiler/schedule/cuda/matmul/cublas_lt.h"
#include "compiler/toolchain/files.h"
#include "schema/base/descriptor.h"
#include "schema/base/status.h"

namespace hvm::tune {
namespace {

std::optional<Record> ParseRecord(const std::string& line) {
  std::vector<std::string> fields = absl::StrSplit(absl::StripTrailingAsciiWhitespace(line), '\t');
  if (fields.size() == 4) fields.emplace_back();  // Code that did not compile has no digest.
  if (fields.size() != 5) return std::nullopt;
  Record record = {.key = fields[0], .candidate = fields[1], .digest = fields[4]};
  // A name of one of our own candidates may be out of date, but cuBLASLt's have one form.
  const bool is_sound =
      absl::SimpleAtod(fields[2], &record.microseconds) && record.microseconds >= 0 &&
      absl::SimpleAtoi(fields[3], &record.search_space) &&
      (!absl::StrContains(record.key, "cuBLASLt") || record.candidate == Record::kNoAlgorithm ||
       schedule::cuda::AlgorithmNamed(record.candidate));
  return is_sound ? std::optional(record) : std::nullopt;
}

// Other searches may be adding to the file, and one that was killed may have left part of a line.
// A last line that lacks its newline stays if it is a record: only its digest can be cut short,
// which at worst has it timed again.
// `first_line` is written first if the file has none.
absl::Status AppendRecords(const std::string& path, const std::string& first_line,
                           const std::string& lines) {
  const Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  const auto failure = [&] {
    return absl::UnavailableError("cannot write the tuning records to " + path + ": " +
                                  ErrnoText());
  };
  std::string text;
  if (!file.valid() || flock(file.get(), LOCK_EX) != 0 || !file.ReadToEnd(text)) return failure();
  auto whole = static_cast<off_t>(text.rfind('\n') + 1);
  std::string added = whole == 0 ? first_line + lines : lines;
  if (whole > 0 && ParseRecord(text.substr(whole))) {
    whole = std::ssize(text);
    added.insert(0, "\n");
  }
  if (ftruncate(file.get(), whole) == 0 && file.WriteAt(whole, std::as_bytes(std::span(added)))) {
    return absl::OkStatus();
  }
  return failure();
}

std::string FirstLineFor(const std::string& gpu) { return "# " + gpu + "\n"; }

}  // namespace

absl::StatusOr<Records> Records::Read(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(const std::string text, toolchain::ReadFile(path));
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  Records records;
  records.path_ = path;
  if (lines.size() > 1 && !ParseRecord(lines.back())) lines.pop_back();  // Empty, or cut short.
  for (std::string& line : lines) absl::StripTrailingAsciiWhitespace(&line);
  if (!lines.front().starts_with("# ")) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s is not a file of tuning records: its first line does not name a GPU", path));
  }
  records.gpu_ = lines.front().substr(2);
  for (size_t i = 1; i < lines.size(); ++i) {
    if (lines[i].empty()) continue;
    const std::optional<Record> record = ParseRecord(lines[i]);
    if (!record) {
      return absl::InvalidArgumentError(
          absl::StrFormat("line %d of %s is not a tuning record; delete it", i + 1, path));
    }
    records.records_[record->key] = *record;
  }
  return records;
}

absl::StatusOr<Records> Records::Open(const std::string& path, const std::string& gpu) {
  // The start of the first line is what a full disk leaves. Anything else may be another's file.
  if (FirstLineFor(gpu).starts_with(toolchain::ReadFile(path).value_or(""))) {
    std::error_code reported_by_open;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(),
                                        reported_by_open);
    HVM_RETURN_IF_ERROR(AppendRecords(path, FirstLineFor(gpu), ""));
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
  return AppendRecords(path_, FirstLineFor(gpu_),
                       absl::StrFormat("%s\t%s\t%.2f\t%d\t%s\n", record.key, record.candidate,
                                       record.microseconds, record.search_space, record.digest));
}

}  // namespace hvm::tune
