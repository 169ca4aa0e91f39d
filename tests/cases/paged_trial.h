// Paged attention behind a rotary embedding: compiled to a file, and then run against its oracle.
#pragma once

#include <functional>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "compiler/ops/paged_attention.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain/files.h"
#include "hvm/hvm.hpp"

namespace hvm::cases {

class StatefulExecutor;

struct Advance {
  int past;        // Tokens in the cache.
  int tokens = 1;  // New ones. In a step of one token each, 0 stands for a row of padding.
};
using Step = std::vector<Advance>;

struct PagedCase {
  std::string name;
  ops::KvCacheLayout layout;
  int64_t group;
  ops::PagedAttentionOptions options;
  bool ragged;
  std::vector<Step> steps;  // The symbols' ranges are just wide enough for these.
  bool normed = false;      // Whether each head of the queries and keys has an RMS norm.
  bool has_sinks = false;
};

inline void PrintTo(const PagedCase& subject, std::ostream* out) { *out << subject.name; }

std::vector<PagedCase> PagedCases();
// Those at real models' sizes, which take too long on the fake driver.
std::vector<PagedCase> LargePagedCases();

class PagedTrial {
 public:
  // Throws if the case does not compile.
  PagedTrial(PagedCase subject, const CompileOptions& options,
             const std::function<void(const ir::Graph&)>& before_compiling = nullptr);

  const std::string& path() const { return path_; }

  // Describes the first wrong element of an output or of the cache, if there is one.
  std::string RunAll();
  // Throws unless the first step survives pages, slots, lengths and starts that are all wrong.
  void RunWithWildIndices();

 private:
  struct Batch;

  Batch Draw(const Step& step);
  std::string Run(const Model& model, StatefulExecutor& executor, const Batch& batch) const;

  PagedCase case_;
  toolchain::TemporaryFolder folder_;
  std::string path_;
  std::mt19937 random_;
};

}  // namespace hvm::cases
