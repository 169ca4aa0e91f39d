// What `hidet-vm serve` is told. docs/serving.md describes each setting.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/access.h"
#include "tools/server/http/http.h"

namespace hvm::server {

// By a model's name. The empty name stands for the models that are not named.
template <typename Setting>
using ByModel = std::map<std::string, Setting>;
using Budgets = ByModel<int64_t>;  // In bytes.

struct ModelFile {
  std::string name;
  std::string path;
};

struct Options {
  std::vector<ModelFile> models;  // No two have one name.
  HttpOptions http;
  AccessOptions access;
  int max_queue = 1024;

  std::string device;
  int threads = 0;
  bool no_graphs = false;

  Budgets kv_cache;
  int max_sequences = 0;
  int step_tokens = 0;
  bool no_prefix_reuse = false;
  ByModel<std::string> chat_templates;  // Their sources.

  Budgets working_memory;
  int executors = 0;  // 0 means two on a GPU, and one on the CPU.
};

}  // namespace hvm::server
