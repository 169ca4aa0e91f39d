// What sentence-transformers' files say is done before and after the transformer.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/frontend/checkpoint/safetensors.h"
#include "compiler/frontend/checkpoint/source.h"
#include "compiler/frontend/layers/activation.h"

namespace hvm::hf {

enum class Pooling : uint8_t { kFirst, kLast, kMax, kMean, kMeanSqrtLength };

// The defaults are that library's, for a folder that has none of its files.
struct SentenceModel {
  struct Normalize {};
  struct Dense {
    int64_t outputs;
    StoredTensor weight;
    std::optional<StoredTensor> bias;
    Activation activation;
  };

  std::string prompt;                 // It goes before each text, or the first of a pair.
  std::optional<int64_t> max_tokens;  // In place of the tokenizer's model_max_length.
  std::vector<Pooling> poolings = {Pooling::kMean};    // Their results are joined.
  std::vector<std::variant<Normalize, Dense>> stages;  // After the pooling.
  std::optional<int64_t> kept_features;  // The embedding is cut to these, after all else.
};

// As CrossEncoder loads a model that has `scores`, and SentenceTransformer any other. Refuses what
// SentenceModel cannot say.
SentenceModel ReadSentenceModel(Source& source, bool scores);

}  // namespace hvm::hf
