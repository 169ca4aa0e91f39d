#include "compiler/codegen/problem_writer.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/method_body.h"
#include "compiler/codegen/parameters.h"
#include "compiler/fusion/epilogue.h"

namespace hvm::codegen {
namespace {

using Kind = ir::ExprNode::Kind;

// Templates run a tile or a grid's stride past the end before they test an index.
constexpr int64_t kNarrowLimit = (int64_t{1} << 31) - (int64_t{1} << 24);

// A method's parameters as variables. The last one counts whole vectors.
struct Coordinates {
  explicit Coordinates(const Domain& domain) {
    ir::Shape extents = domain.extents;
    if (domain.lanes > 1) {
      extents.back() = ir::CeilDiv(extents.back(), domain.lanes);
      lane = ir::Dim::Variable("l", domain.lanes);
    }
    variables = position = ir::NewPosition(extents);
    if (domain.lanes > 1) position.back() = variables.back() * domain.lanes + lane;
  }

  ir::Position variables;
  ir::Dim lane;
  ir::Position position;
};

Domain PairsOf(Domain domain) {
  if (domain.lanes % 2 != 0) throw ir::GraphError("a gate needs its columns written in pairs");
  domain.extents.back() = domain.extents.back() / 2;
  domain.lanes /= 2;
  return domain;
}

// A load or a choice among loads, and the condition without which it is zero.
struct Access {
  ir::Expr source;
  ir::Expr present = ir::Bool(true);
};

Access Peel(const ir::Expr& expr) {
  if (expr->kind != Kind::kIf || ir::AsNumber(expr->args[2]) != 0.0) return {expr};
  const Access inner = Peel(expr->args[1]);
  return {inner.source, expr->args[0] & inner.present};
}

// Whether `condition` is of indices alone, and the same in all the lanes.
bool IsUniform(const ir::Expr& condition, const ir::Dim& lane, int lanes) {
  if (condition->kind == Kind::kCall && InAnyLane(*condition, lane, lanes)) return true;
  return condition->kind != Kind::kLoad && !ir::Mentions(condition->dim, lane) &&
         std::ranges::all_of(condition->args,
                             [&](const ir::Expr& arg) { return IsUniform(arg, lane, lanes); });
}

// Where the first lane of `source` lies.
std::string Pointer(const ir::Expr& source, const ir::Dim& lane, Parameters& parameters,
                    MethodBody& body) {
  if (source->kind == Kind::kLoad) {
    const std::string buffer = parameters.Buffer(source->operand);
    return absl::StrCat(buffer, " + ", body.Emit(source->position[0] - lane).text);
  }
  const std::string condition = body.Emit(source->args[0]).text;
  const std::string first = Pointer(source->args[1], lane, parameters, body);
  const std::string second = Pointer(source->args[2], lane, parameters, body);
  return absl::Substitute("($0 ? $1 : $2)", condition, first, second);
}

bool UsesAnchor(const ir::Expr& expr) {
  bool found = false;
  ir::ForEachPart(expr, [&](const ir::Expr& part) {
    found = found || (part->kind == Kind::kLoad && part->operand == fusion::kAnchorResult);
  });
  return found;
}

// Emits the reads that `expr` makes whatever the anchor's result.
void EmitReads(const ir::Expr& expr, MethodBody& body, std::set<const ir::ExprNode*>& seen) {
  if (!seen.insert(expr.get()).second) return;
  if (expr->kind == Kind::kCall) {
    for (const ir::Expr& arg : expr->args) EmitReads(arg, body, seen);
  } else if (!UsesAnchor(expr)) {
    body.Emit(expr);
  }
}

std::string KernelName(const fusion::Group& group) {
  constexpr size_t kMaxOps = 4;
  std::vector<std::string> ops = {group.root->op};
  for (const ir::Node* node : group.epilogue) {
    if (!fusion::IsView(*node) && ops.size() < kMaxOps) ops.push_back(node->op);
  }
  return absl::StrJoin(ops, "_");
}

}  // namespace

std::string TypeName(DType dtype) { return Name(dtype); }

int Lanes(const ir::Dim& extent, int limit) {
  int lanes = 1;
  while (2 * lanes <= limit && ir::ProveMultiple(extent, int64_t{2} * lanes)) lanes *= 2;
  return lanes;
}

std::optional<DType> AddressableAs(const fusion::Fused& fused, const Domain& domain,
                                   const fusion::Reader& read, bool aligned) {
  if (!ir::ProveMultiple(domain.extents.back(), domain.lanes)) return std::nullopt;
  const Coordinates at(domain);
  const auto stored_as = [&](const auto& self, const ir::Expr& source) -> std::optional<DType> {
    if (source->kind == Kind::kIf && IsUniform(source->args[0], at.lane, domain.lanes)) {
      const std::optional<DType> first = self(self, source->args[1]);
      return first == self(self, source->args[2]) ? first : std::nullopt;
    }
    if (source->kind != Kind::kLoad) return std::nullopt;
    const DType stored = fused.buffers()[source->operand]->storage.dtype;
    const auto start =
        VectorStart(source->position[0], at.lane, aligned ? domain.lanes : 1, stored);
    return start ? std::optional(stored) : std::nullopt;
  };
  const auto [source, present] = Peel(read(at.position));
  return IsUniform(present, at.lane, domain.lanes) ? stored_as(stored_as, source) : std::nullopt;
}

class ProblemWriter::State {
 public:
  State(const fusion::Fused& fused, IndexWidth width) : parameters(fused), width(width) {}

  // Adds `result name(Index...) const`, whose statements `write` makes. With `paired`, they see
  // each two neighbours along the last axis as one.
  void AddMethod(const std::string& result, const std::string& name, const Domain& domain,
                 const std::function<void(const Coordinates&, MethodBody&)>& write,
                 bool paired = false) {
    const Domain seen = paired ? PairsOf(domain) : domain;
    const Coordinates at(seen);
    MethodBody body(parameters, at.lane, seen.lanes);
    std::vector<std::string> declarations;
    for (size_t i = 0; i < at.variables.size(); ++i) {
      parameters.NoteIndex(domain.extents[i]);
      declarations.push_back(absl::StrCat("Index p", i));
      if (at.variables[i] == 0) continue;
      const bool vectors = i + 1 == at.variables.size() && domain.lanes > 1;
      if (vectors) {
        body.Line(absl::Substitute("const Index v = Quotient<Index>(p$0, $1);", i, domain.lanes));
      }
      body.Name(at.variables[i], {vectors ? "v" : absl::StrCat("p", i)});
    }
    write(at, body);
    absl::SubstituteAndAppend(&methods, "  HVM_INLINE $0 $1($2) const {\n$3  }\n", result, name,
                              absl::StrJoin(declarations, ", "), body.text());
  }

  // Narrow indices hold under a guard, unless the typical or the declared sizes are beyond them.
  bool ChooseWide(std::vector<ir::Guard>& guards) const {
    const auto& sizes = parameters.magnitudes();
    const bool wide = width == IndexWidth::kWide || std::ranges::any_of(sizes, [](auto& size) {
                        const int64_t most = ir::BoundsOf(size).max;
                        return (most == ir::kUnbounded ? ir::Typical(size) : most) > kNarrowLimit;
                      });
    for (const ir::Dim& size : sizes) {
      const auto covers = [&](const ir::Dim& other) {
        return other != size && ir::BoundsOf(other - size).min >= 0;
      };
      if (wide || ir::ProveLessEqual(size, kNarrowLimit) || std::ranges::any_of(sizes, covers)) {
        continue;
      }
      guards.push_back({size, ir::Guard::Relation::kLessEqual, kNarrowLimit,
                        "a tensor is too large for 32-bit indices; compile with --dim NAME=MIN:MAX "
                        "for each symbol to get 64-bit ones"});
    }
    return wide;
  }

  Parameters parameters;
  IndexWidth width;
  std::string constants;
  std::string methods;
};

ProblemWriter::ProblemWriter(const fusion::Fused& fused, IndexWidth width)
    : state_(std::make_unique<State>(fused, width)) {}

ProblemWriter::~ProblemWriter() = default;

void ProblemWriter::AddConstant(const std::string& name, int64_t value) {
  absl::StrAppend(&state_->constants, "  static constexpr int ", name, " = ", value, ";\n");
}

void ProblemWriter::AddReal(const std::string& name, double value) {
  absl::StrAppend(&state_->constants, "  static constexpr double ", name, " = ",
                  RealText(value, DType::kF64), ";\n");
}

void ProblemWriter::AddType(const std::string& name, const std::string& type) {
  absl::StrAppend(&state_->constants, "  using ", name, " = ", type, ";\n");
}

void ProblemWriter::AddSize(const std::string& name, const ir::Dim& size) {
  state_->AddMethod("Index", name, {}, [&](const Coordinates&, MethodBody& body) {
    body.Line("return " + body.Emit(size).text + ";");
  });
}

void ProblemWriter::AddField(const std::string& name, const ir::Dim& value) {
  state_->parameters.NoteIndex(value);
  state_->parameters.Add({"Index", name, codegen::Size{value, true}});
}

void ProblemWriter::AddPointer(const std::string& name, DType dtype, Argument argument) {
  const auto* packed = std::get_if<Packed>(&argument);
  const char* qualifier = packed != nullptr ? "const " : "";
  if (packed != nullptr) {
    state_->parameters.NoteIndex(ir::ElementCount(packed->constant->type().shape));
  }
  state_->parameters.Add(
      {absl::StrCat(qualifier, TypeName(dtype), "*"), name, std::move(argument)});
}

void ProblemWriter::AddReader(const std::string& name, const Domain& domain,
                              const fusion::Reader& read) {
  state_->AddMethod("auto", name, domain, [&](const Coordinates& at, MethodBody& body) {
    const ir::Expr value = read(at.position);
    body.Line("return " + body.Pack(value->dtype, body.Emit(value).text) + ";");
  });
}

void ProblemWriter::AddAddress(const std::string& name, const Domain& domain,
                               const fusion::Reader& read) {
  state_->AddMethod("auto", name, domain, [&](const Coordinates& at, MethodBody& body) {
    const auto [source, present] = Peel(read(at.position));
    const DType stored =
        AddressableAs(state_->parameters.fused(), domain, read, /*aligned=*/false).value();
    const std::string pointer = Pointer(source, at.lane, state_->parameters, body);
    body.Line(absl::Substitute("return Address<$0>{$1, $2};", TypeName(stored), pointer,
                               body.Emit(present).text));
  });
}

void ProblemWriter::AddWriter(const std::string& name, const Domain& domain,
                              const fusion::Writer& write) {
  const fusion::Fused& fused = state_->parameters.fused();
  const auto statements = [&](const Coordinates& at, MethodBody& body) {
    const fusion::Store store = write(at.position);
    const auto store_all = [&] {
      for (const fusion::Store& earlier : store.earlier) body.Store(earlier);
      body.Store(store);
    };
    if (fused.group().anchor == fusion::Anchor::kNone && !store.awaits_root) {
      store_all();
      return;
    }
    std::set<const ir::ExprNode*> seen;
    for (const fusion::Store& earlier : store.earlier) EmitReads(earlier.value, body, seen);
    EmitReads(store.value, body, seen);
    const ir::Node& root = fused.root();
    const ir::Value* result =
        root.results.size() > 1 ? fused.buffers()[store.buffer] : root.result();
    body.Open(absl::Substitute("return [=, this](const Pack<$0, $1>& result) HVM_LAMBDA {",
                               TypeName(ir::ComputeType(result->dtype())), domain.lanes));
    store_all();
    body.Close("};");
  };
  state_->AddMethod("auto", name, domain, statements, fused.paired());
}

void ProblemWriter::AddFinisher(const std::string& name, const Domain& domain,
                                const fusion::Reader& read) {
  state_->AddMethod("auto", name, domain, [&](const Coordinates& at, MethodBody& body) {
    const ir::Expr value = read(at.position);
    std::set<const ir::ExprNode*> seen;
    EmitReads(value, body, seen);
    body.Open(absl::Substitute("return [=, this](const Pack<f32, $0>& result) HVM_LAMBDA {",
                               domain.lanes));
    const fusion::Group& offer = *state_->parameters.fused().group().offer;
    body.CheckOverflow(value, *offer.outputs.front(), offer);
    body.Line("return " + body.Pack(DType::kF32, body.Emit(value).text) + ";");
    body.Close("};");
  });
}

Launch ProblemWriter::Finish(const Entry& entry, Schedule& schedule) {
  const bool wide = state_->ChooseWide(schedule.guards);
  const bool gpu = !entry.launch_bounds.empty();
  Launch launch;
  launch.kernel.name = KernelName(state_->parameters.fused().group());
  std::string fields;
  std::vector<std::string> declarations;
  std::vector<std::string> values;
  for (auto [type, name, argument] : state_->parameters.list()) {
    absl::StrAppend(&fields, "  ", type, " ", name, ";\n");
    if (auto* size = std::get_if<codegen::Size>(&argument)) {
      size->wide = wide;
      type = wide ? "i64" : "i32";
    }
    declarations.push_back(absl::StrCat(type, " ", name));
    values.push_back(gpu ? name : absl::Substitute("($0)args[$1]", type, values.size()));
    launch.arguments.push_back(std::move(argument));
  }
  const std::string signature =
      gpu ? absl::Substitute("__global__ void __launch_bounds__($0) HVM_ENTRY($1)",
                             entry.launch_bounds, absl::StrJoin(declarations, ", "))
          : "[[gnu::visibility(\"default\")]] void HVM_ENTRY(const i64* args, i64 x, i64 y, i64 z, "
            "void* scratch)";
  launch.source = absl::Substitute(
      R"(#include "$0"

namespace hvm::kernel::HVM_ENTRY {

struct Problem {
  using Index = $1;
$2
$3
$4};
$8
extern "C" $5 {
  const Problem problem = {$6};
  $7;
}

}
)",
      entry.header, wide ? "i64" : "i32", state_->constants, fields, state_->methods, signature,
      absl::StrJoin(values, ", "), entry.call,
      entry.definitions.empty()
          ? ""
          : absl::StrCat("}\n\n", entry.definitions, "\nnamespace hvm::kernel::HVM_ENTRY {\n"));
  return launch;
}

}  // namespace hvm::codegen
