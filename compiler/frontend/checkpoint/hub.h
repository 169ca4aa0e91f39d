// Checkpoints by their names on the Hugging Face hub. They are kept in the layout of the hub's own
// clients, which share the cache, its locks and the HF_ environment variables.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "compiler/frontend/checkpoint/hub_client.h"
#include "compiler/frontend/checkpoint/reporter.h"

namespace hvm::hf {

// Whether it reads OWNER/MODEL[@REVISION], and cannot be meant as a path: it does not end in
// ".onnx", and OWNER is not in the working folder.
bool IsHubName(const std::string& source);

// One commit of a model, as a folder. Offline, or with the hub out of reach, it is what the cache
// has. Failures throw ir::GraphError or std::filesystem::filesystem_error.
class Snapshot {
 public:
  // Fetches all that the front end reads but the weights.
  Snapshot(const std::string& name, Reporter reporter);

  void FetchWeights();
  std::string folder() const { return cache_ / repository_ / "snapshots" / commit_; }

 private:
  void Resolve();
  // The file that records that the model has none of this name.
  std::filesystem::path AbsenceMark(const std::string& name) const;
  void UseCachedCommit(const std::string& reason);
  // Whether the model has the file.
  bool Fetch(const std::string& name);
  void Store(const HubClient::File& file, const std::string& name);

  std::string model_;
  std::string revision_;
  Reporter reporter_;
  std::filesystem::path cache_;
  std::string repository_;  // The model's folder in the cache.
  std::string commit_;
  std::optional<HubClient> hub_;
  std::string why_offline_;  // If there is no client.
};

}  // namespace hvm::hf
