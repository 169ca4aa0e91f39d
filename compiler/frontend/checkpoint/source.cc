#include "compiler/frontend/checkpoint/source.h"

#include <filesystem>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/frontend/checkpoint/gguf/names.h"
#include "compiler/ir/graph.h"

namespace hvm::hf {

Source::Source(const std::string& name, const Reporter& reporter)
    : name_(name), reporter_(reporter), folder_(name) {
  if (IsHubName(name)) folder_ = snapshot_.emplace(name, reporter).folder();
}

std::optional<std::string> Source::FindGguf() {
  if (snapshot_) {
    if (!snapshot_->tag()) return std::nullopt;
    return gguf::Choose(gguf::ModelsAmong(snapshot_->Files()), *snapshot_->tag(),
                        snapshot_->is_offline() ? "the cached copy of " + name_ : name_);
  }
  if (Has("config.json")) return std::nullopt;
  std::vector<std::string> files;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder_))
    files.push_back(file.filename());
  const std::vector<std::string> models = gguf::ModelsAmong(files);
  if (models.size() > 1) {
    throw ir::GraphError(absl::StrCat(folder_, " has several models in GGUF; name one of ",
                                      absl::StrJoin(models, ", ")));
  }
  return models.empty() ? std::nullopt : std::optional(models.front());
}

bool Source::Has(const std::string& file) {
  if (Fetch(file)) return true;
  if (snapshot_) snapshot_->CheckIsAbsent(file);
  return false;
}

bool Source::Fetch(const std::string& file) {
  // A link that dangles is a file that cannot be read, and not one that the model does without.
  const bool is_there = snapshot_
                            ? snapshot_->Fetch(file)
                            : std::filesystem::exists(std::filesystem::symlink_status(Path(file)));
  if (reporter_.consult) reporter_.consult(name_, file, Path(file));
  return is_there;
}

void Source::FailToFind(const std::string& what) const {
  if (snapshot_) snapshot_->FailToFind(what);
  throw ir::GraphError(folder_ + " has no " + what);
}

std::string Source::Require(const std::string& file) {
  if (!Fetch(file) && snapshot_) FailToFind(file);
  return Path(file);
}

Json Source::ReadIfPresent(const std::string& file) {
  return Has(file) ? Read(file) : Json::Parse("{}", Path(file));
}

std::string Source::FileName(const Json& name) const {
  const std::vector<std::string> parts = absl::StrSplit(name.Text(), '/');
  for (const std::string& part : parts) {
    if (snapshot_ ? !IsWord(part) : part.empty() || part == "..")
      name.Fail("not a plain file name");
  }
  return name.Text();
}

}  // namespace hvm::hf
