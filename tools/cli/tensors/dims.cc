#include "tools/cli/tensors/dims.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "tools/cli/tensors/formula.h"

namespace hvm::cli {
namespace {

absl::StatusOr<Sizes> SymbolSizes(const std::vector<schema::Symbol>& symbols,
                                  const std::vector<DimRange>& dims) {
  Sizes sizes;
  for (const schema::Symbol& symbol : symbols) sizes[symbol.name] = symbol.typical;
  for (const DimRange& dim : dims) {
    const auto symbol = std::ranges::find(symbols, dim.name, &schema::Symbol::name);
    if (symbol == symbols.end()) {
      const std::string known = absl::StrJoin(
          symbols, ", ", [](std::string* text, const schema::Symbol& each) { *text += each.name; });
      return absl::InvalidArgumentError(absl::StrFormat(
          "the model has no dimension '%s'; it has %s", dim.name, known.empty() ? "none" : known));
    }
    if (dim.min < symbol->min || dim.min > symbol->max) {
      return absl::InvalidArgumentError(
          absl::StrFormat("dimension '%s' is %d, but the model was compiled for %d to %d", dim.name,
                          dim.min, symbol->min, symbol->max));
    }
    sizes[dim.name] = dim.min;
  }
  // Further axes of one name, such as "length.2", follow it unless they are given too.
  for (const schema::Symbol& symbol : symbols) {
    const auto given = [&](const std::string& name) {
      return std::ranges::find(dims, name, &DimRange::name);
    };
    const auto first = given(symbol.name.substr(0, symbol.name.rfind('.')));
    if (first != dims.end() && given(symbol.name) == dims.end()) sizes[symbol.name] = first->min;
  }
  return sizes;
}

}  // namespace

absl::StatusOr<DimRange> ParseDim(const std::string& text) {
  const auto refuse = [&](const char* expected) {
    return absl::InvalidArgumentError(absl::StrFormat("found '%s'; expected %s", text, expected));
  };
  constexpr char kForms[] = "NAME=N or NAME=MIN:MAX[:TYPICAL], in whole numbers from 0 up";

  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string::npos) return refuse(kForms);
  std::vector<int64_t> sizes;
  for (const absl::string_view size : absl::StrSplit(text.substr(equals + 1), ':')) {
    if (!absl::SimpleAtoi(size, &sizes.emplace_back()) || sizes.back() < 0) return refuse(kForms);
  }
  if (sizes.size() > 3) return refuse(kForms);

  DimRange range{text.substr(0, equals), sizes[0], sizes[sizes.size() > 1 ? 1 : 0]};
  if (range.min > range.max) return refuse("MIN to be at most MAX");
  if (sizes.size() == 3) {
    if (sizes[2] < range.min || sizes[2] > range.max) return refuse("TYPICAL between MIN and MAX");
    range.typical = sizes[2];
  }
  return range;
}

absl::StatusOr<std::vector<Shape>> InputShapes(const schema::Signature& signature,
                                               const std::vector<DimRange>& dims) {
  HVM_ASSIGN_OR_RETURN(const Sizes sizes, SymbolSizes(signature.symbols, dims));
  std::vector<Shape> shapes;
  for (const schema::TensorSpec& input : signature.inputs) {
    Shape& shape = shapes.emplace_back();
    for (const schema::Dim& dim : input.shape) {
      const std::optional<int64_t> size = dim.size >= 0 ? dim.size : Evaluate(dim.text, sizes);
      if (!size) {
        return absl::UnimplementedError(
            absl::StrFormat("input '%s' has the dimension '%s', which --dim does not determine",
                            input.name, dim.text));
      }
      shape.push_back(*size);
    }
  }
  return shapes;
}

}  // namespace hvm::cli
