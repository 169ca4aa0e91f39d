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

// Bytes, by a model's name. The empty name stands for the models that are not named.
using Budgets = std::map<std::string, int64_t>;

struct Options {
  std::vector<std::string> files;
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

  Budgets working_memory;
  int executors = 0;  // 0 means two on a GPU, and one on the CPU.
};

}  // namespace hvm::server
