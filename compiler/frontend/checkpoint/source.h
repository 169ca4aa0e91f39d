// Where a checkpoint's files are: in a folder, or on the hub, which is asked for each as it is
// needed. So no file may be read that was not asked for here. Failures throw ir::GraphError or
// std::filesystem::filesystem_error.
#pragma once

#include <optional>
#include <string>

#include "compiler/frontend/checkpoint/hub.h"
#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/checkpoint/reporter.h"

namespace hvm::hf {

class Source {
 public:
  Source(const std::string& name, const Reporter& reporter);

  bool is_local() const { return !snapshot_; }
  // It holds each file that has been asked for.
  const std::string& folder() const { return folder_; }
  std::string Path(const std::string& file) const { return folder_ + "/" + file; }

  // The model in GGUF that the name asks for, or that a folder without config.json holds.
  std::optional<std::string> FindGguf();

  // Offline, it throws if the cache cannot say, since to go on without the file would be a guess.
  bool Has(const std::string& file);
  // Likewise, but what the cache cannot say is false.
  bool Fetch(const std::string& file);
  // Throws, as in "FOLDER has no " + what.
  [[noreturn]] void FailToFind(const std::string& what) const;
  // The path of a file that must be there.
  std::string Require(const std::string& file);

  Json Read(const std::string& file) { return Json::Read(Require(file)); }
  // An empty object if there is no such file.
  Json ReadIfPresent(const std::string& file);

  // A name that one of the files gives. Refuses any that leads out of the checkpoint.
  std::string FileName(const Json& name) const;

 private:
  std::string name_;
  Reporter reporter_;
  std::optional<Snapshot> snapshot_;
  std::string folder_;
};

}  // namespace hvm::hf
