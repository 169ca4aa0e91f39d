// Sampling from one vocabulary: compiled to a file, and then run against an oracle that sorts.
#pragma once

#include <random>
#include <string>
#include <vector>

#include "compiler/pipeline.h"
#include "compiler/toolchain/files.h"
#include "hvm/hvm.hpp"
#include "schema/sampling.h"

namespace hvm::cases {

// Each check describes the first thing that is wrong, if anything is.
class SampleTrial {
 public:
  SampleTrial(int vocabulary, const CompileOptions& options);

  const std::string& path() const { return path_; }

  // A batch of every setting: each token may be drawn, and has the right log-probability and count,
  // and is the same when its sequence is alone.
  std::string CheckSettings();
  // Each setting's frequencies, over many seeds and lengths.
  std::string CheckDistributions();
  // Logits and settings that are infinite, NaN or out of range still give a token, and one
  // logit that is NaN or +inf shows in its log-probability.
  std::string CheckExtremes();

 private:
  struct Request;
  struct Outcome;

  Request Draw(const schema::Sampling& sampling);
  Outcome Run(const std::vector<Request>& requests) const;

  int vocabulary_;
  toolchain::TemporaryFolder folder_;
  std::string path_;
  std::mt19937 random_;
};

}  // namespace hvm::cases
