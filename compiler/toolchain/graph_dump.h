// Keeps each function's text after each pass, for people to read.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "compiler/ir/graph.h"

namespace hvm::toolchain {

// Writes DIRECTORY/TARGET-FUNCTION-NN-PASS.txt, or nothing if the directory is empty.
class GraphDump {
 public:
  GraphDump(std::string directory, std::string target)
      : directory_(std::move(directory)), target_(std::move(target)) {}

  void operator()(const char* pass, const ir::Graph& function);
  // The first failure to write.
  const absl::Status& status() const { return status_; }

 private:
  std::string directory_;
  std::string target_;
  std::map<std::string, int> counts_;  // By function.
  absl::Status status_;
};

}  // namespace hvm::toolchain
