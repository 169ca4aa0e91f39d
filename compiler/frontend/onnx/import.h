// The ONNX front end.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace hvm::onnx {

// The sizes that a named dimension may take. With `min == max` it is a constant.
struct DimRange {
  int64_t min = 0;
  int64_t max = ir::kUnbounded;
  // The size to tune and plan for. By default the nearest to 1 for a leading axis, else to 128.
  std::optional<int64_t> typical;
};

struct ImportOptions {
  // By the model's names. An unnamed dimension is called INPUT_AXIS, as in "pixels_0".
  std::map<std::string, DimRange> dims;
  // Is told of each of `dims` that the model cannot take in full. May be null.
  std::function<void(const std::string& warning)> warn;
  // The paths of custom operators' sources. Each comes before a function or a row of its name.
  std::vector<std::string> operators;
  // Hears of each file before it is read. May be null.
  std::function<void(const std::string& path)> consult;
};

// A module of one function. Each dimension of its inputs is a constant, a symbol, or an expression
// of symbols that other dimensions are. An output may be an input, a constant or another output.
// The constants are views of the mapped files, which they keep open.
absl::StatusOr<ir::Module> ImportOnnx(const std::string& path, const ImportOptions& options = {});

}  // namespace hvm::onnx
