#include "compiler/frontend/checkpoint/hub.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/frontend/checkpoint/digest.h"
#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/mapped_file.h"
#include "compiler/ir/graph.h"
#include "schema/base/descriptor.h"

namespace hvm::hf {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kAdapterConfig = "adapter_config.json";
constexpr int kStalledSeconds = 120;
constexpr int64_t kMegabyte = 1000000;

std::string Variable(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != 0 ? value : otherwise;
}

// Replaces ~, and each $NAME or ${NAME} that is set, as the hub's own client does.
std::string PathVariable(const char* name, const std::string& otherwise) {
  std::string path = Variable(name, otherwise);
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, Variable("HOME", "."));
  for (size_t start = 0; (start = path.find('$', start)) != std::string::npos;) {
    const size_t braces = path.compare(start, 2, "${") == 0 ? 1 : 0;
    size_t end = start + 1 + braces;
    while (end < path.size() && (absl::ascii_isalnum(path[end]) || path[end] == '_')) ++end;
    const char* value =
        std::getenv(path.substr(start + 1 + braces, end - start - 1 - braces).c_str());
    if (value == nullptr || (braces == 1 && path[end] != '}')) {
      start = end;
    } else {
      path.replace(start, end + braces - start, value);
      start += std::strlen(value);
    }
  }
  return path;
}

bool IsTrue(const std::string& text) {
  const std::string value = absl::AsciiStrToLower(text);
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string Home() {
  return PathVariable("HF_HOME", PathVariable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
}

std::string ReadLineIfPresent(const fs::path& path) {
  return fs::exists(path) ? std::string(absl::StripAsciiWhitespace(ReadText(path))) : "";
}

bool WithholdsToken() { return IsTrue(Variable("HF_HUB_DISABLE_IMPLICIT_TOKEN")); }

std::string Token() {
  if (WithholdsToken()) return "";
  const std::string token(
      absl::StripAsciiWhitespace(Variable("HF_TOKEN", Variable("HUGGING_FACE_HUB_TOKEN"))));
  return token.empty() ? ReadLineIfPresent(PathVariable("HF_TOKEN_PATH", Home() + "/token"))
                       : token;
}

int StalledSeconds() {
  int longest = kStalledSeconds;
  for (const char* name : {"HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"}) {
    if (int seconds = 0; absl::SimpleAtoi(Variable(name), &seconds))
      longest = std::max(longest, seconds);
  }
  return longest;
}

// As in "main" or "refs/pr/1".
bool IsPathOfWords(const std::string& text) {
  return std::ranges::all_of(std::vector<std::string>(absl::StrSplit(text, '/')), IsWord);
}

fs::path WithFolders(const fs::path& file) {
  fs::create_directories(file.parent_path());
  return file;
}

// A reader sees the old line or the new.
void WriteLine(const fs::path& path, const std::string& line) {
  const std::string draft = absl::StrCat(WithFolders(path).string(), ".", gettid());
  if (!(std::ofstream(draft) << line << std::flush)) {
    throw ir::GraphError(absl::StrCat("cannot write ", draft, ": ", ErrnoText()));
  }
  fs::rename(draft, path);
}

}  // namespace

bool IsHubName(const std::string& source) {
  const std::vector<std::string> versioned = absl::StrSplit(source, absl::MaxSplits('@', 1));
  const std::vector<std::string> tagged = absl::StrSplit(versioned[0], absl::MaxSplits(':', 1));
  const std::vector<std::string> parts = absl::StrSplit(tagged[0], '/');
  std::error_code error;
  // The oldest models have no owner, and no dot, which would suggest a file.
  const bool is_ownerless = parts.size() == 1 && !absl::StrContains(parts.front(), '.');
  return (parts.size() == 2 || is_ownerless) && std::ranges::all_of(parts, IsWord) &&
         IsPathOfWords(tagged.back()) && (versioned.size() == 1 || IsPathOfWords(versioned[1])) &&
         !source.ends_with(".onnx") && !tagged[0].ends_with(".gguf") &&
         !fs::exists(parts.front(), error) && !fs::exists(source, error);
}

Snapshot::Snapshot(const std::string& name, Reporter reporter)
    : model_(name.substr(0, name.find_first_of(":@"))),
      revision_(absl::StrContains(name, '@') ? name.substr(name.find('@') + 1) : "main"),
      reporter_(std::move(reporter)),
      cache_(PathVariable("HF_HUB_CACHE", PathVariable("HUGGINGFACE_HUB_CACHE", Home() + "/hub"))),
      repository_("models--" + absl::StrReplaceAll(model_, {{"/", "--"}})) {
  if (absl::EndsWithIgnoreCase(model_, "gguf")) tag_ = "";
  if (const std::string tagged = name.substr(0, name.find('@')); tagged != model_)
    tag_ = tagged.substr(model_.size() + 1);
  Resolve();
  const fs::path reference = cache_ / repository_ / "refs" / revision_;
  if (revision_ != commit_ && ReadLineIfPresent(reference) != commit_)
    WriteLine(reference, commit_);
}

void Snapshot::Resolve() {
  if (IsTrue(Variable("HF_HUB_OFFLINE", Variable("TRANSFORMERS_OFFLINE")))) {
    UseCachedCommit("HF_HUB_OFFLINE is set");
    return;
  }
  hub_.emplace(HubClient::Options{Variable("HF_ENDPOINT", "https://huggingface.co"), Token(),
                                  StalledSeconds(), reporter_, WithholdsToken()},
               model_);
  // A cached copy is better than a wait.
  hub_->set_patient(!fs::exists(cache_ / repository_ / "refs" / revision_) &&
                    !fs::exists(cache_ / repository_ / "snapshots" / revision_));
  const absl::Status status = tag_ ? AskForFiles() : AskForConfig();
  hub_->set_patient(true);
  if (status.ok()) return;
  const std::string failure(status.message());
  UseCachedCommit(failure);
  reporter_.Warn(absl::StrCat("using the cached copy of ", model_, " (", failure, ")"));
}

// Whichever of these a checkpoint has tells the commit.
absl::Status Snapshot::AskForConfig() {
  for (const char* name : {kConfig, kAdapterConfig}) {
    const absl::StatusOr<HubClient::File> config = hub_->Find(revision_, name);
    if (absl::IsNotFound(config.status())) continue;
    if (!config.ok()) return config.status();
    commit_ = config->commit;
    hub_->set_patient(true);
    Store(*config, name);
    return absl::OkStatus();
  }
  throw ir::GraphError(absl::StrCat(model_, " is no file or folder here, and has no ", kConfig,
                                    " on the hub", kNeedsConfig));
}

absl::Status Snapshot::AskForFiles() {
  absl::StatusOr<HubClient::Listing> listing = hub_->List(revision_);
  if (!listing.ok()) return listing.status();
  commit_ = listing->commit;
  files_ = std::move(listing->files);
  std::erase_if(files_, std::not_fn(IsPathOfWords));
  return absl::OkStatus();
}

std::vector<std::string> Snapshot::Files() const {
  if (hub_) return files_;
  std::vector<std::string> cached;
  for (const fs::path& file : fs::recursive_directory_iterator(folder()))
    cached.push_back(file.lexically_relative(folder()));
  return cached;
}

void Snapshot::UseCachedCommit(const std::string& reason) {
  hub_.reset();
  why_offline_ = reason;
  commit_ = ReadLineIfPresent(cache_ / repository_ / "refs" / revision_);
  if (commit_.empty()) commit_ = revision_;
  if (tag_ ? !fs::exists(folder()) : !Fetch(kConfig) && !Fetch(kAdapterConfig)) {
    throw ir::GraphError(absl::StrCat(model_, " is no file or folder here, and is not in ",
                                      cache_.string(), " (", reason, ")"));
  }
}

fs::path Snapshot::AbsenceMark(const std::string& name, bool certain) const {
  return cache_ / repository_ / (certain ? ".no_exist" : ".hidet-vm.not_found") / commit_ / name;
}

void Snapshot::CheckIsAbsent(const std::string& name) const {
  if (hub_ || fs::exists(AbsenceMark(name, true)) || fs::exists(AbsenceMark(name, false))) return;
  // huggingface_hub keeps this list when it downloads a whole snapshot.
  const Json files =
      Json::ReadIfPresent(cache_ / repository_ / "trees" / (commit_ + ".json"))["files"];
  if (files && !files[name]) return;
  if (files) FailToFind(name);
  throw ir::GraphError(
      absl::StrCat("the cache does not say whether ", model_, " has ", name,
                   ", which could change the result (", why_offline_,
                   "). Compile it once with the hub in reach or, if the cached files are all that "
                   "it has, compile their folder: ",
                   folder()));
}

void Snapshot::FailToFind(const std::string& what) const {
  throw ir::GraphError(
      hub_ ? absl::StrCat(model_, " has no ", what)
           : absl::StrCat("the cached copy of ", model_, " lacks ", what, " (", why_offline_, ")"));
}

bool Snapshot::Fetch(const std::string& name) {
  if (fs::exists(fs::path(folder()) / name)) return true;
  if (!hub_ || fs::exists(AbsenceMark(name, true))) return false;
  const absl::StatusOr<HubClient::File> file = hub_->Find(commit_, name);
  if (absl::IsNotFound(file.status())) {
    // It is for next time, so a cache that cannot be written does without.
    const fs::path absence = AbsenceMark(name, hub_->absence_is_certain());
    std::error_code error;
    fs::create_directories(absence.parent_path(), error);
    const std::ofstream mark(absence);
    return false;
  }
  if (!file.ok()) throw ir::GraphError(std::string(file.status().message()));
  Store(*file, name);
  return true;
}

void Snapshot::Store(const HubClient::File& file, const std::string& name) {
  const fs::path link = fs::path(folder()) / name;
  if (fs::exists(link)) return;
  const fs::path lock_path = WithFolders(cache_ / ".locks" / repository_ / (file.blob + ".lock"));
  const Descriptor lock(open(lock_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664));
  if (!lock.valid() || flock(lock.get(), LOCK_EX) != 0) {
    throw ir::GraphError(absl::StrCat("cannot lock ", lock_path.string(), ": ", ErrnoText()));
  }
  const fs::path blob = WithFolders(cache_ / repository_ / "blobs" / file.blob);
  if (fs::exists(link)) return;  // Whoever had the lock made it.
  // Other clients write theirs out of order, so those cannot be resumed from their sizes.
  const fs::path part = blob.string() + ".hidet-vm.incomplete";
  const bool is_new = !fs::exists(blob);
  if (is_new) {
    const std::string stage = absl::StrCat("downloading ", name, ", in MB");
    int64_t shown = -1;
    hub_->Download(file, part, [&](int64_t bytes) {
      if (reporter_.progress && std::exchange(shown, bytes / kMegabyte) != bytes / kMegabyte) {
        reporter_.progress(stage, shown, file.size.value_or(bytes) / kMegabyte);
      }
    });
    if (ContradictsDigest(part, file.blob)) {
      fs::remove(part);
      throw ir::GraphError(absl::StrCat("the download of ", file.url, " does not have its digest, ",
                                        file.blob, ", and is discarded; try again"));
    }
    fs::rename(part, blob);
  }
  fs::remove(WithFolders(link));  // It may dangle.
  if (!IsTrue(Variable("HF_HUB_DISABLE_SYMLINKS"))) {
    std::error_code error;
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
    if (!error) return;
  }
  // Where a file system has no links, the snapshot holds the file itself.
  if (!is_new) fs::copy_file(blob, part, fs::copy_options::overwrite_existing);
  fs::rename(is_new ? blob : part, link);
}

}  // namespace hvm::hf
