// Checkpoints by their names on the Hugging Face hub. They are kept in the layout of the hub's own
// clients, which share the cache, its locks and the HF_ environment variables.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint/hub_client.h"
#include "compiler/frontend/checkpoint/reporter.h"

namespace hvm::hf {

// For the message that a model has no config.json.
inline constexpr const char* kNeedsConfig =
    "; a checkpoint needs that and safetensors, and a GGUF model is named as in OWNER/MODEL:Q4_K_M";

// Whether it reads [OWNER/]MODEL[:TAG][@REVISION], and cannot be meant as a path: MODEL does not
// end in ".onnx" or ".gguf", and the first part is not in the working folder.
bool IsHubName(const std::string& source);

// One commit of a model, as a folder. Offline, or with the hub out of reach, it is what the cache
// has. Failures throw ir::GraphError or std::filesystem::filesystem_error.
class Snapshot {
 public:
  Snapshot(const std::string& name, Reporter reporter);

  std::string folder() const { return cache_ / repository_ / "snapshots" / commit_; }
  bool is_offline() const { return !hub_; }
  // Which of its GGUF files is wanted, if one is. It is empty for a MODEL that ends in GGUF.
  const std::optional<std::string>& tag() const { return tag_; }
  // Where one is, the names of all the files, or offline of those in the cache.
  std::vector<std::string> Files() const;
  // Whether the file is in the folder now.
  bool Fetch(const std::string& name);
  // For a file that Fetch did not give. Throws unless the model is known to have none.
  void CheckIsAbsent(const std::string& name) const;
  [[noreturn]] void FailToFind(const std::string& what) const;

 private:
  void Resolve();
  // These two find the commit.
  absl::Status AskForConfig();
  absl::Status AskForFiles();
  // The file that records that the model has none of this name. If that was not `certain`, the
  // record is ours alone, and counts only offline.
  std::filesystem::path AbsenceMark(const std::string& name, bool certain) const;
  void UseCachedCommit(const std::string& reason);
  void Store(const HubClient::File& file, const std::string& name);

  std::string model_;
  std::string revision_;
  std::optional<std::string> tag_;
  Reporter reporter_;
  std::filesystem::path cache_;
  std::string repository_;  // The model's folder in the cache.
  std::string commit_;
  std::vector<std::string> files_;
  std::optional<HubClient> hub_;
  std::string why_offline_;  // If there is no client.
};

}  // namespace hvm::hf
