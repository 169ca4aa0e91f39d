// A checkpoint's quantization_config. The tensors themselves show which modules are quantised, and
// mostly how. This gives what they leave open, and says what random weights are to look like.
// Failures throw ir::GraphError.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/checkpoint/regex.h"
#include "compiler/weights/format.h"
#include "schema/dtype.h"

namespace hvm::hf {

// How a matrix of [outputs, inputs] is quantised.
struct Scheme {
  static constexpr int64_t kWhole = int64_t{1} << 30;  // As a block's size: the whole axis.

  weights::Code code;
  std::array<int64_t, 2> block;     // The weights that share a scale.
  std::optional<DType> scale_type;  // By default, that of the model's floats.
  bool has_zero_points = false;
};

class Quantization {
 public:
  // Whose the tensors named qweight are.
  enum class Packer : uint8_t { kNone, kAwq, kGptq, kGptqV2 };

  Quantization() = default;
  // `config` is config.json. Refuses a method or a variant whose tensors are not read.
  explicit Quantization(const Json& config);

  Packer packer() const { return packer_; }
  // Each size that some module's blocks have along the `axis`.
  std::vector<int64_t> BlockSizes(int axis) const;
  // Of a linear layer, by its name without the base model's prefix. Nothing if it is left as it is.
  std::optional<Scheme> SchemeOf(const std::string& module) const;

 private:
  // The first whose pattern matches a module decides.
  struct Rule {
    Json origin;
    Regex pattern;
    std::optional<Scheme> scheme;
  };

  void Assign(const Json& origin, const std::string& pattern, std::optional<Scheme> scheme);
  void Exclude(const Json& modules);
  void ReadFp8(const Json& settings);
  void ReadAwq(const Json& settings);
  void ReadGptq(const Json& settings);
  void ReadModelOpt(const Json& settings);
  void ReadCompressedTensors(const Json& settings);
  void ReadGroups(const Json& groups);

  Packer packer_ = Packer::kNone;
  std::vector<Rule> rules_;
};

}  // namespace hvm::hf
