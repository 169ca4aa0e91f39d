#include "compiler/codegen/custom_problem.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/method_body.h"

namespace hvm::codegen {
namespace {

constexpr int kWarpThreads = 32;
constexpr int kMostThreads = 1024;

// The user's text keeps its own name and line numbers in the compiler's messages.
constexpr const char* kUserNamespace = R"(namespace hvm::custom::HVM_ENTRY {

using Fused_ = kernel::HVM_ENTRY::Problem;
using Index = Fused_::Index;
$0
struct Problem {
  const Fused_& fused_;
$1};

#line 1 "$2"
$3

#line 1 "the call of Kernel(const Problem&) after $2"
HVM_INLINE void Enter_(const Fused_& fused) { Kernel(Problem{fused}); }

}
)";

std::string QualifiedType(DType dtype) {
  return (dtype == DType::kBool ? "" : "kernel::") + TypeName(dtype);
}

// The parts of a method that takes a position in a tensor.
struct Subscripts {
  Subscripts(const ir::Value& tensor, const std::string& stem, ProblemWriter& writer) {
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const std::string extent = absl::StrCat(stem, "Extent", axis);
      const char* comma = axis == 0 ? "" : ", ";
      writer.AddSize(extent, tensor.dim(axis));
      absl::StrAppend(&parameters, comma, "kernel::Whole auto i", axis, "_");
      absl::StrAppend(&arguments, comma, "i", axis, "_");
      absl::StrAppend(&inside, " & kernel::Inside(i", axis, "_, fused_.", extent, "())");
    }
    type = QualifiedType(ir::ComputeType(tensor.dtype()));
  }

  std::string type;
  std::string parameters;
  std::string arguments;
  std::string inside = "true";
};

std::string FloatMember(const std::string& name, double value) {
  if (std::isfinite(value)) {
    return absl::StrCat("  static constexpr float ", name, " = ", RealText(value, DType::kF32),
                        ";\n");
  }
  return absl::StrCat("  const float ", name, value < 0 ? " = -" : " = ",
                      std::isnan(value) ? "NAN" : "INFINITY", ";\n");
}

// The block's coordinates, in a grid that is launched as one row.
std::string BlockMember(const ir::Shape& grid, ProblemWriter& writer) {
  std::vector<std::string> coordinates;
  for (auto count = grid.begin(); count != grid.end(); ++count) {
    const std::string name = absl::StrCat("Blocks", coordinates.size());
    writer.AddSize(name, *count);
    writer.AddSize(name + "Stride", ir::ElementCount({count + 1, grid.end()}));
    coordinates.push_back(
        absl::Substitute("kernel::BlockCoordinate(fused_.$0Stride(), fused_.$0())", name));
  }
  return absl::Substitute("  const Index block[$0] = {$1};\n", grid.size(),
                          absl::StrJoin(coordinates, ", "));
}

}  // namespace

CustomProblem::CustomProblem(const fusion::Fused& fused)
    : fused_(fused), op_(ops::OperatorOf(fused.root())), sizes_(ops::SizesIn(op_, fused.root())) {
  choices_ = {{.sizes = sizes_}};
  for (const auto& [name, values] : op_.tunables) {
    for (const Choice& partial : std::exchange(choices_, {})) {
      for (int place = 0; place < std::ssize(values); ++place) {
        Choice& choice = choices_.emplace_back(partial);
        absl::StrAppend(&choice.name, choice.name.empty() ? "" : " ", name, "=", values[place]);
        choice.sizes[name] = values[place];
        choice.distance += place;
      }
    }
  }
  std::ranges::stable_sort(choices_, {}, &Choice::distance);
  if (op_.tunables.empty()) choices_.front().name = "custom";

  const Choice first = choices_.front();
  std::erase_if(choices_, [&](const Choice& choice) { return !Objection(choice).empty(); });
  if (!choices_.empty()) return;
  throw ir::GraphError(op_.tunables.empty()
                           ? Objection(first)
                           : absl::StrCat(Objection(first), " with ", first.name,
                                          ", and no other candidate serves either"));
}

std::string CustomProblem::Objection(const Choice& choice) const {
  for (const auto& [a, relation, b, slack, text, is_tuned] : op_.requirements) {
    if (!is_tuned) continue;
    const ir::Dim left = a.evaluate(choice.sizes);
    const ir::Dim right = b.evaluate(choice.sizes) + slack;
    if (relation == ir::Guard::Relation::kEqual ? left != right
                                                : !ir::ProveLessEqual(left, right)) {
      return absl::StrCat(a.place, ": ", text, " is not known to hold at every size");
    }
  }
  const ir::Dim threads = op_.threads.evaluate(choice.sizes);
  const int64_t count = threads.constant().value_or(0);
  if (count > 0 && count <= kMostThreads && count % kWarpThreads == 0) return "";
  return absl::StrCat(op_.threads.place, ": a block's threads must be a constant multiple of ",
                      kWarpThreads, ", up to ", kMostThreads, ", but are ", ir::ToString(threads));
}

bool CustomProblem::Accepts(const std::function<int64_t(const ir::Dim&)>& at) const {
  return std::ranges::all_of(op_.requirements, [&](const auto& requirement) {
    if (requirement.is_tuned) return true;
    const int64_t room = at(requirement.b.evaluate(sizes_) - requirement.a.evaluate(sizes_));
    return requirement.relation == ir::Guard::Relation::kEqual ? room == 0
                                                               : room + requirement.slack >= 0;
  });
}

std::string CustomProblem::Constants(ProblemWriter& writer) const {
  std::string text;
  for (const auto& [name, size] : sizes_) {
    if (fused_.root().attributes.contains(name)) {
      absl::StrAppend(&text, "  static constexpr auto ", name, " = ", size.offset(), ";\n");
      continue;
    }
    writer.AddSize("Size_" + name, size);
    absl::StrAppend(&text, size.constant() ? "  static constexpr Index " : "  const Index ", name,
                    " = ", size.constant() ? ir::ToString(size) : "fused_.Size_" + name + "()",
                    ";\n");
  }
  for (const auto& [name, is_float, fallback] : op_.attributes) {
    if (is_float) text += FloatMember(name, fused_.root().attribute<double>(name));
  }
  return text;
}

std::string CustomProblem::Readers(ProblemWriter& writer) const {
  std::string text;
  for (int i = 0; i < std::ssize(op_.inputs); ++i) {
    const ir::Value& input = *fused_.root().operands[i];
    const std::string read = absl::StrCat("Read", i);
    const Subscripts at(input, read, writer);
    writer.AddReader(read, {input.shape()},
                     [&](const ir::Position& position) { return fused_.Operand(i, position); });
    absl::SubstituteAndAppend(
        &text, "  HVM_INLINE $0 $1($2) const { return $3 ? fused_.$4($5)[0] : $0(0); }\n", at.type,
        op_.inputs[i].name, at.parameters, at.inside, read, at.arguments);
  }
  return text;
}

std::string CustomProblem::Writers(ProblemWriter& writer) const {
  std::string text;
  for (size_t i = 0; i < op_.outputs.size(); ++i) {
    const ir::Value& output = *fused_.root().results[i];
    const std::string write = absl::StrCat("Write", i);
    const Subscripts at(output, write, writer);
    writer.AddWriter(write, {output.shape()}, [&](const ir::Position& position) -> fusion::Store {
      if (op_.outputs.size() == 1) return fused_.Epilogue(position);
      // Several results have no epilogue, and are stored row-major.
      return {static_cast<int>(fused_.group().inputs.size() + i),
              ir::Flatten(position, output.shape()),
              ir::Load(fusion::kAnchorResult, output.dtype(), {})};
    });
    const std::string store = absl::Substitute("fused_.$0($1)(kernel::Pack<$2, 1>{value_})", write,
                                               at.arguments, at.type);
    absl::SubstituteAndAppend(&text, R"(  HVM_INLINE auto $0($1) const {
    return kernel::Assignable<$2>([=, this]($2 value_) HVM_LAMBDA { if ($3) $4; });
  }
)",
                              op_.outputs[i].name, at.parameters, at.type, at.inside, store);
  }
  return text;
}

Launch CustomProblem::Build(const Choice& choice, bool gpu, Schedule& schedule) const {
  const int64_t threads = op_.threads.evaluate(choice.sizes).offset();
  ir::Shape grid;
  for (const ops::SizeFormula& count : op_.blocks) {
    grid.push_back(ir::Max(count.evaluate(choice.sizes), 0));
  }
  const ir::Dim blocks = ir::ElementCount(grid);

  ProblemWriter writer(fused_, gpu ? IndexWidth::kNarrow : IndexWidth::kWide);
  writer.AddConstant("kThreads", threads);
  writer.AddSize("Blocks", blocks);
  std::string tuned;
  for (const auto& [name, values] : op_.tunables) {
    absl::StrAppend(&tuned, "constexpr int ", name, " = ", choice.sizes.at(name).offset(), ";\n");
  }
  std::string members = Constants(writer);
  members += BlockMember(grid, writer);
  members += Readers(writer);
  members += Writers(writer);

  Launch launch = writer.Finish(
      {.header = gpu ? "compiler/kernels/cuda/custom.cuh" : "compiler/kernels/cpu/custom.hpp",
       .call = absl::StrCat("RunCustom<custom::HVM_ENTRY::Enter_>(problem",
                            gpu ? ")" : ", x, scratch)"),
       .launch_bounds = gpu ? absl::StrCat(threads) : "",
       .definitions = absl::Substitute(kUserNamespace, tuned, members,
                                       absl::Utf8SafeCEscape(op_.file), op_.source)},
      schedule);
  launch.grid[0] = blocks;
  launch.kernel.threads = static_cast<int32_t>(threads);
  launch.description = choice.name;
  return launch;
}

}  // namespace hvm::codegen
