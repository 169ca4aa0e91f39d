#include "compiler/ops/custom_operator.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace hvm::ops {
namespace {

constexpr size_t kMaxCandidates = 4096;

// Those of C++'s keywords that might be taken for a name, and the names that a kernel is given.
constexpr std::string_view kReservedNames =
    " auto bool case char class const default do double else export float for if int long new "
    "operator private public register return short signed static struct switch template this "
    "union unsigned void while block Index Kernel Problem blockDim blockIdx gridDim threadIdx ";

class OperatorParser {
 public:
  explicit OperatorParser(CustomOperator& op) : op_(op) {}

  void Run() {
    for (Directive& line : FindDirectives(op_.file, op_.source)) {
      Read(line);
      line.ExpectEnd();
    }
    RequirePresent(!op_.name.empty(), "operator DOMAIN.NAME");
    RequirePresent(!op_.inputs.empty(), "input NAME: TYPE[SIZE, ...]");
    RequirePresent(!op_.outputs.empty(), "output NAME: TYPE[SIZE, ...]");
    RequirePresent(op_.threads.evaluate != nullptr, "threads COUNT");
    RequirePresent(!op_.blocks.empty(), "blocks COUNT, ...");
    if (op_.source.find("Kernel") == std::string::npos) {
      throw ir::GraphError(op_.file + ": it must define `void Kernel(const Problem& p)`");
    }
    DeclareSizes();
    CheckFormulas();
  }

 private:
  enum class Role : uint8_t { kSize, kTunable, kOther };

  void Read(Directive& line) {
    if (line.Take("operator")) {
      ReadName(line);
    } else if (line.Take("input")) {
      op_.inputs.push_back(ReadTensor(line));
    } else if (line.Take("output")) {
      op_.outputs.push_back(ReadTensor(line));
    } else if (line.Take("attribute")) {
      ReadAttribute(line);
    } else if (line.Take("require")) {
      ReadRequirement(line);
    } else if (line.Take("tune")) {
      ReadTunable(line);
    } else if (line.Take("threads")) {
      if (op_.threads.evaluate) line.Fail("'threads' is given twice");
      op_.threads = line.Sum();
    } else if (line.Take("blocks")) {
      if (!op_.blocks.empty()) line.Fail("'blocks' is given twice");
      do op_.blocks.push_back(line.Sum());
      while (line.Take(","));
    } else {
      line.Expected("operator, input, output, attribute, require, tune, threads or blocks");
    }
  }

  void ReadName(Directive& line) {
    if (!op_.name.empty()) line.Fail("a file holds one operator, and this one has " + op_.name);
    op_.name = line.Name();
    while (line.Take(".")) absl::StrAppend(&op_.name, ".", line.Name());
    if (op_.name.find('.') == std::string::npos) {
      line.Fail("an operator's name starts with its ONNX domain, as in example." + op_.name);
    }
  }

  static std::optional<DType> ReadType(Directive& line) {
    if (line.Take("float")) return std::nullopt;
    std::string known = "one of the types float";
    for (int i = 0; i < kInterfaceDTypeCount; ++i) {
      const auto dtype = static_cast<DType>(i);
      if (line.Take(Name(dtype))) return dtype;
      absl::StrAppend(&known, ", ", Name(dtype));
    }
    line.Expected(known);
  }

  CustomOperator::Tensor ReadTensor(Directive& line) {
    CustomOperator::Tensor tensor{line.Name()};
    Declare(tensor.name, Role::kOther, line.place());
    line.Expect(":");
    tensor.dtype = ReadType(line);
    line.Expect("[");
    std::vector<std::string> sizes;
    while (!line.Take("]")) {
      if (!sizes.empty() && !line.Take(",")) line.Expected("',' or ']'");
      const SizeFormula& size = tensor.shape.emplace_back(line.Sum());
      sizes.push_back(size.text);
      if (!line.Take("...")) continue;
      if (tensor.merged || !size.is_name()) line.Fail("'...' may follow one name in a shape");
      tensor.merged = static_cast<int>(sizes.size()) - 1;
      sizes.back() += "...";
    }
    tensor.text = absl::StrCat(tensor.dtype ? Name(*tensor.dtype) : "float", "[",
                               absl::StrJoin(sizes, ", "), "]");
    return tensor;
  }

  void ReadAttribute(Directive& line) {
    CustomOperator::Attribute attribute{line.Name()};
    line.Expect(":");
    attribute.is_float = line.Take("float");
    if (!attribute.is_float && !line.Take("int")) line.Expected("the type int or float");
    if (line.Take("=")) {
      attribute.fallback = attribute.is_float ? line.Real() : static_cast<double>(line.Integer());
    }
    Declare(attribute.name, attribute.is_float ? Role::kOther : Role::kSize, line.place());
    op_.attributes.push_back(std::move(attribute));
  }

  void ReadRequirement(Directive& line) {
    using enum ir::Guard::Relation;
    SizeFormula a = line.Sum();
    for (const std::string sign : {"==", "<=", ">=", "<", ">"}) {
      if (!line.Take(sign)) continue;
      SizeFormula b = line.Sum();
      const std::string text = absl::StrCat(a.text, " ", sign, " ", b.text);
      if (sign.front() == '>') std::swap(a, b);
      op_.requirements.push_back(
          {a, sign == "==" ? kEqual : kLessEqual, b, sign.size() == 1 ? -1 : 0, text});
      return;
    }
    line.Expected("==, <=, >=, < or >");
  }

  void ReadTunable(Directive& line) {
    CustomOperator::Tunable tunable{line.Name()};
    Declare(tunable.name, Role::kTunable, line.place());
    line.Expect("=");
    do {
      const int64_t value = line.Integer();
      if (std::ranges::count(tunable.values, value) != 0) {
        line.Fail(absl::StrCat(value, " is listed twice"));
      }
      tunable.values.push_back(value);
    } while (line.Take(","));
    candidates_ *= tunable.values.size();
    if (candidates_ > kMaxCandidates) {
      line.Fail(absl::StrCat("this makes ", candidates_, " candidates, and the limit is ",
                             kMaxCandidates));
    }
    op_.tunables.push_back(std::move(tunable));
  }

  void RequirePresent(bool present, const char* form) const {
    if (present) return;
    throw ir::GraphError(absl::StrCat(op_.file, ": it needs a line `#pragma hvm ", form, "`"));
  }

  void Declare(const std::string& name, Role role, const std::string& place) {
    const auto fail = [&](const char* complaint) {
      throw ir::GraphError(absl::StrCat(place, ": the name '", name, "' ", complaint));
    };
    if (kReservedNames.find(" " + name + " ") != std::string_view::npos) fail("is reserved");
    if (name.starts_with('_') || name.ends_with('_')) fail("may not start or end with '_'");
    if (!roles_.emplace(name, role).second) fail("is already taken");
  }

  // A name that stands alone in an input's shape is that axis's size.
  void DeclareSizes() {
    for (const CustomOperator::Tensor& input : op_.inputs) {
      for (const SizeFormula& size : input.shape) {
        if (!size.is_name() || roles_.contains(size.text)) continue;
        Declare(size.text, Role::kSize, size.place);
      }
      if (input.merged) merged_.insert(input.shape[*input.merged].text);
    }
  }

  // Returns whether it mentions a tunable.
  bool Check(const SizeFormula& formula) const {
    bool tuned = false;
    for (const std::string& name : formula.names) {
      if (!roles_.contains(name) || roles_.at(name) == Role::kOther) {
        throw ir::GraphError(absl::StrCat(formula.place, ": '", name, "' is not a size; it must ",
                                          "stand alone in an input's shape, or be an int ",
                                          "attribute or a tuned constant"));
      }
      tuned = tuned || roles_.at(name) == Role::kTunable;
    }
    return tuned;
  }

  void CheckShape(const CustomOperator::Tensor& tensor) const {
    for (const SizeFormula& size : tensor.shape) {
      if (Check(size)) throw ir::GraphError(size.place + ": a shape cannot use a tuned constant");
    }
    if (!tensor.merged) return;
    if (const SizeFormula& size = tensor.shape[*tensor.merged]; !merged_.contains(size.text)) {
      throw ir::GraphError(absl::StrCat(size.place, ": no input has '", size.text, "...'"));
    }
  }

  void CheckFormulas() {
    for (const CustomOperator::Tensor& input : op_.inputs) CheckShape(input);
    for (const CustomOperator::Tensor& output : op_.outputs) CheckShape(output);
    for (CustomOperator::Requirement& requirement : op_.requirements) {
      requirement.is_tuned = Check(requirement.a);
      requirement.is_tuned |= Check(requirement.b);
    }
    Check(op_.threads);
    for (const SizeFormula& count : op_.blocks) Check(count);
  }

  CustomOperator& op_;
  std::map<std::string, Role> roles_;
  std::set<std::string> merged_;
  size_t candidates_ = 1;
};

}  // namespace

CustomOperator ParseCustomOperator(const std::string& file, std::string source) {
  if (source.find('\0') != std::string::npos) {
    throw ir::GraphError(file + ": this is not UTF-8 text; an operator is a file of CUDA source");
  }
  CustomOperator op{file, std::move(source)};
  OperatorParser(op).Run();
  return op;
}

}  // namespace hvm::ops
