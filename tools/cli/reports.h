// What the commands find, and its form under --json.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/cli/tensors/array.h"

namespace hvm::cli {

class Catalog;
class Comparison;

struct Timing {
  std::string device;
  int64_t runs = 0;
  double median_ms = 0;
  double p99_ms = 0;
  double min_ms = 0;
  double load_ms = 0;
  double first_run_ms = 0;
  // Of all the inputs and of all the outputs. Empty on the CPU, which copies nothing.
  std::optional<double> upload_ms;
  std::optional<double> download_ms;
};

struct DecodingSpeed {
  std::string device;
  int64_t runs = 0;
  double first_token_ms = 0;
  std::optional<double> tokens_per_s;  // Empty if no token came after the first ones.
  double load_ms = 0;
  double first_run_ms = 0;  // Until the first token of all, the KV cache's allocation included.
};

struct Perplexity {
  std::string device;
  int64_t tokens = 0;  // That were predicted.
  double perplexity = 0;
};

struct Answer {
  std::vector<int32_t> prompt;
  std::vector<Token> tokens;
  std::string text;
  std::string content;  // In a chat, the text without its reasoning and markers.
  hvm_finish finish = HVM_FINISH_NOT_YET;
};

struct OutputCheck {
  std::string name;
  Difference difference;
  bool passed = true;
};

std::string ToText(const OutputCheck& check);

std::string ToJson(const Timing& timing);
std::string ToJson(const DecodingSpeed& speed);
std::string ToJson(const Perplexity& result);
std::string ToJson(const Answer& answer);
std::string ToJson(const std::string& name, const std::vector<float>& values);
std::string ToJson(const std::vector<OutputCheck>& checks);
std::string ToJson(const std::vector<OutputCheck>& checks, const Comparison& comparison,
                   const Catalog& catalog, double tolerance);

}  // namespace hvm::cli
