#include "compiler/codegen/method_body.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "compiler/codegen/overflow.h"
#include "compiler/codegen/problem_writer.h"

namespace hvm::codegen {
namespace {

using Kind = ir::ExprNode::Kind;
using Code = MethodBody::Code;

// A reduction this short is unrolled, so that its loads overlap.
constexpr int64_t kUnrolledReduction = 64;

// In characters. A longer condition gets a name, so that no text grows exponentially.
constexpr size_t kMaxMaskText = 400;

std::string IntegerText(int64_t value) {
  if (value > -ir::kUnbounded) return absl::StrCat(value);
  return absl::StrCat("i64(", static_cast<uint64_t>(value), "ULL)");
}

Code CallText(const std::string& function, const std::vector<Code>& args) {
  const auto format = [](std::string* text, const Code& arg) { *text += arg.text; };
  return {absl::StrCat(function, "(", absl::StrJoin(args, ", ", format), ")"),
          std::ranges::any_of(args, &Code::varying)};
}

// The terms of a load's offset that no index enters, if a kernel that is only elementwise reads a
// slice there. Else 0.
ir::Dim StartOfPart(const fusion::Fused& fused, const ir::ExprNode& load) {
  const auto slices = [&](const ir::Node* node) {
    return node->op == "slice" && node->operands[0] == fused.buffers()[load.operand];
  };
  if (fused.group().anchor != fusion::Anchor::kNone ||
      std::ranges::count_if(fused.group().nodes(), slices) != 1) {
    return 0;
  }
  std::vector<ir::Dim::Term> terms = load.position[0].terms();
  std::erase_if(terms, [](const ir::Dim::Term& term) { return !IsSize(ir::Dim({term}, 0)); });
  return {std::move(terms), load.position[0].offset()};
}

bool IsSumOfProducts(const ir::ExprNode& expr) {
  return expr.kind == Kind::kReduce && expr.fn == ir::Fn::kAdd &&
         expr.args[0]->kind == Kind::kCall && expr.args[0]->fn == ir::Fn::kMul;
}

// A load that is not made gives zeros, so this needs no choice after it.
bool IsPaddedLoad(const ir::ExprNode& choice) {
  const ir::Expr& load = choice.args[1];
  const std::optional<double> fill = ir::AsNumber(choice.args[2]);
  return load->kind == Kind::kLoad && load->operand != fusion::kAnchorResult && fill == 0.0 &&
         !std::signbit(*fill);
}

// The index and the extent, if `call` is an ir::InRange that one unsigned comparison decides.
std::optional<std::pair<ir::Dim, ir::Dim>> AsRangeTest(const ir::ExprNode& call) {
  const auto compares = [](const ir::Expr& test, ir::Fn fn) {
    return test->kind == Kind::kCall && test->fn == fn && test->args[0]->kind == Kind::kIndex &&
           test->args[1]->kind == Kind::kIndex;
  };
  if (call.fn != ir::Fn::kAnd || !compares(call.args[0], ir::Fn::kLessEqual) ||
      !compares(call.args[1], ir::Fn::kLess)) {
    return std::nullopt;
  }
  const std::vector<ir::Expr>& lower = call.args[0]->args;
  const ir::Dim& index = call.args[1]->args[0]->dim;
  const ir::Dim& extent = call.args[1]->args[1]->dim;
  if (lower[0]->dim != 0 || lower[1]->dim != index || ir::BoundsOf(extent).min < 0 ||
      extent.offset() > INT32_MAX) {
    return std::nullopt;
  }
  return std::pair(index, extent);
}

}  // namespace

std::string RealText(double value, DType dtype) {
  std::string text =
      dtype == DType::kF32 ? absl::StrFormat("%#.9gF", value) : absl::StrFormat("%#.17g", value);
  if (std::isfinite(value)) return text;
  return absl::StrCat(TypeName(dtype), value < 0 ? "(-" : "(",
                      std::isnan(value) ? "NotANumber()" : "Infinity()", ")");
}

std::optional<ir::Dim> VectorStart(const ir::Dim& offset, const ir::Dim& lane, int lanes,
                                   DType dtype) {
  const ir::Dim start = offset - lane;
  const bool aligned = ir::ProveMultiple(start, std::min(lanes, 16 / ByteSize(dtype)));
  return aligned && !ir::Mentions(start, lane) ? std::optional(start) : std::nullopt;
}

std::optional<ir::Expr> InAnyLane(const ir::ExprNode& call, const ir::Dim& lane, int lanes) {
  const bool orders = call.fn == ir::Fn::kLess || call.fn == ir::Fn::kLessEqual;
  const auto is_index = [](const ir::Expr& arg) { return arg->kind == Kind::kIndex; };
  if (lanes == 1 || !orders || !std::ranges::all_of(call.args, is_index)) return std::nullopt;
  // A bound near the end of i64 comes from data, and the difference would overflow.
  const auto is_huge = [](const ir::Expr& arg) {
    return arg->dim.offset() > INT32_MAX || arg->dim.offset() < INT32_MIN;
  };
  if (std::ranges::any_of(call.args, is_huge)) return std::nullopt;
  const ir::Dim room = call.args[1]->dim - call.args[0]->dim - (call.fn == ir::Fn::kLess ? 1 : 0);
  if (!Mentions(room, lane) || Mentions(room / lanes, lane)) return std::nullopt;
  return ir::LessEqual(ir::Index(0), ir::Index(ir::Substitute(room, {lane}, {0})));
}

MethodBody::MethodBody(Parameters& parameters, ir::Dim lane, int lanes)
    : parameters_(parameters),
      lane_(std::move(lane)),
      lanes_(lanes),
      contracts_(IsHalf(parameters.fused().output().storage.dtype)),
      scopes_(1) {
  Name(lane_, {"l", true});
}

void MethodBody::Name(const ir::Dim& variable, Code code) {
  variables_[variable] = std::move(code);
}

std::string MethodBody::NewName() { return absl::StrCat("t", names_++); }

void MethodBody::Line(const std::string& line) {
  absl::StrAppend(&text_, std::string(2 * static_cast<size_t>(depth_), ' '), line, "\n");
}

void MethodBody::Open(const std::string& line) {
  Line(line);
  ++depth_;
  scopes_.push_back({.predicate = scopes_.back().predicate});
}

void MethodBody::Close(const std::string& line) {
  scopes_.pop_back();
  --depth_;
  Line(line);
}

Code MethodBody::Remember(const std::string& key, const std::function<Code()>& emit) {
  for (const Scope& scope : scopes_) {
    if (const auto it = scope.statements.find(key); it != scope.statements.end()) return it->second;
  }
  Code code = emit();
  scopes_.back().statements.emplace(key, code);
  return code;
}

Code MethodBody::Define(const std::string& type, const Code& code) {
  return Remember(absl::StrCat(type, " ", code.text), [&]() -> Code {
    const std::string name = NewName();
    Line(absl::Substitute(
        code.varying ? "Pack<$0, $3> $1; HVM_LANES($3) $1[l] = $2;" : "const $0 $1 = $2;", type,
        name, code.text, lanes_));
    return {code.varying ? name + "[l]" : name, code.varying};
  });
}

std::string MethodBody::Pack(DType dtype, const std::string& code) {
  const std::string lane = Define(TypeName(dtype), {code, true}).text;
  return lane.substr(0, lane.find('['));
}

Code MethodBody::EmitAtom(const ir::AtomPtr& atom) {
  using AtomKind = ir::Atom::Kind;
  const ir::Dim self(atom);
  if (IsSize(self)) return {parameters_.Size(self)};
  if (atom->kind == AtomKind::kVariable) return variables_.at(self);
  const bool natural = ir::BoundsOf(atom->a).min >= 0 && ir::BoundsOf(atom->b).min >= 0;
  std::string function = atom->kind == AtomKind::kMin ? "Min" : "Max";
  if (atom->kind == AtomKind::kFloorDiv) function = natural ? "Quotient" : "FloorDiv";
  if (atom->kind == AtomKind::kMod) function = natural ? "Remainder" : "FloorMod";
  return Define("Index", CallText(function + "<Index>", {Emit(atom->a), Emit(atom->b)}));
}

Code MethodBody::Emit(const ir::Dim& index) {
  parameters_.NoteIndex(index);
  if (index.constant()) return {IntegerText(index.offset())};
  std::vector<std::string> terms;
  bool varying = false;
  for (const ir::Dim::Term& term : index.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1) factors.push_back("Index(" + IntegerText(term.coefficient) + ")");
    for (const ir::AtomPtr& atom : term.factors) {
      const Code factor = EmitAtom(atom);
      factors.push_back(factor.text);
      varying = varying || factor.varying;
    }
    terms.push_back(absl::StrJoin(factors, " * "));
  }
  if (index.offset() != 0) terms.push_back(IntegerText(index.offset()));
  const Code sum{absl::StrJoin(terms, " + "), varying};
  if (index.atom() != nullptr) return sum;
  // Left in place, a varying index shows the compiler that the lanes are neighbours.
  return varying ? Code{"(" + sum.text + ")", true} : Define("Index", sum);
}

Code MethodBody::Emit(const ir::Expr& expr) {
  for (const Scope& scope : scopes_) {
    if (const auto it = scope.exprs.find(expr.get()); it != scope.exprs.end()) {
      return it->second.second;
    }
  }
  Code code = EmitNew(expr);
  scopes_.back().exprs.emplace(expr.get(), std::pair(expr, code));
  return code;
}

Code MethodBody::EmitNew(const ir::Expr& expr) {
  const std::string type = TypeName(expr->dtype);
  switch (expr->kind) {
    case Kind::kLiteral:
      if (IsFloat(expr->dtype)) return {RealText(expr->real, expr->dtype)};
      return CallText(type, {{IntegerText(expr->integer)}});
    case Kind::kIndex:
      if (expr->dim.constant()) return CallText(type, {{IntegerText(expr->dim.offset())}});
      return CallText(type, {Emit(expr->dim)});
    case Kind::kLoad:
      return EmitLoad(*expr);
    case Kind::kIf: {
      const Code condition = Emit(expr->args[0]);
      if (IsPaddedLoad(*expr)) {
        return Where(condition, [&] { return EmitNew(expr->args[1]); });
      }
      return Define(type,
                    CallText("Select", {condition, EmitWhen(condition, expr->args[1]),
                                        EmitWhen(CallText("Not", {condition}), expr->args[2])}));
    }
    case Kind::kReduce:
      return EmitReduce(*expr);
    case Kind::kBind:
      return EmitBind(*expr);
    case Kind::kCall:
      break;
  }
  if (const auto test = AsRangeTest(*expr); test && !ir::Mentions(test->first, lane_)) {
    return Define(type, CallText("Within<Index>", {Emit(test->first), Emit(test->second)}));
  }
  if (const auto uniform = InAnyLane(*expr, lane_, lanes_)) return Emit(*uniform);
  return EmitCall(*expr, contracts_);
}

Code MethodBody::EmitCall(const ir::ExprNode& call, bool may_contract) {
  const std::string type = TypeName(call.dtype);
  std::vector<Code> args;
  args.reserve(call.args.size());
  for (const ir::Expr& arg : call.args) args.push_back(Emit(arg));
  if (call.fn == ir::Fn::kDraw) args.push_back({parameters_.StatusWord()});
  std::string function = ir::Name(call.fn);
  if (call.fn == ir::Fn::kCast) function = "Cast<" + type + ">";
  if (call.fn == ir::Fn::kMul && IsFloat(call.dtype) && !may_contract) function = "RoundedMul";
  Code code = CallText(function, args);
  // Left in place, a condition stays a mask of a CPU's vectors, and is not packed into bytes.
  const bool is_mask =
      call.dtype == DType::kBool && code.varying && code.text.size() <= kMaxMaskText;
  return is_mask ? code : Define(type, code);
}

Code MethodBody::EmitWhen(const Code& condition, const ir::Expr& expr) {
  return ir::AsNumber(expr) ? Emit(expr) : Where(condition, [&] { return Emit(expr); });
}

Code MethodBody::Where(const Code& condition, const std::function<Code()>& emit) {
  const Code outer = scopes_.back().predicate;
  const Code both = outer.text.empty() ? condition : CallText("And", {outer, condition});
  const bool is_mask = both.varying && both.text.size() <= kMaxMaskText;
  scopes_.push_back({.predicate = is_mask ? both : Define("bool", both)});
  Code code = emit();
  scopes_.pop_back();
  return code;
}

std::optional<std::string> MethodBody::VectorAt(const ir::Dim& offset, DType dtype) {
  const auto start = lanes_ > 1 ? VectorStart(offset, lane_, lanes_, dtype) : std::nullopt;
  if (!start) return std::nullopt;
  const Code code = Emit(*start);
  return code.varying ? std::nullopt : std::optional(code.text);
}

// The elements stay as they were loaded until they are used, so that nothing waits for them early.
Code MethodBody::EmitLoad(const ir::ExprNode& load) {
  if (load.operand == fusion::kAnchorResult) {
    std::string lane = lanes_ > 1 ? "l" : "0";
    if (!load.position.empty()) lane = absl::StrCat("2 * ", lane, " + ", load.position[0].offset());
    return {"result[" + lane + "]", lanes_ > 1};
  }
  const DType stored = parameters_.fused().buffers()[load.operand]->storage.dtype;
  std::string buffer = parameters_.Buffer(load.operand);
  ir::Dim position = load.position[0];
  const bool is_vector = lanes_ > 1 && VectorStart(position, lane_, lanes_, stored);
  // The parts of a split differ only in where they start, and so can be one kernel.
  if (const ir::Dim start = StartOfPart(parameters_.fused(), load);
      start != 0 && (!is_vector || VectorStart(position - start, lane_, lanes_, stored))) {
    buffer = absl::Substitute("($0 + $1)", buffer, parameters_.Size(start));
    position = position - start;
  }
  const Code predicate = scopes_.back().predicate;
  const bool always = predicate.text.empty();
  Code element;
  if (const auto start =
          predicate.varying || !is_vector ? std::nullopt : VectorAt(position, stored)) {
    element =
        Define(absl::Substitute("Pack<$0, $1>", TypeName(stored), lanes_),
               {absl::Substitute(always ? "LoadPack<$0>($1 + $2)" : "LoadPackIf<$0>($3, $1 + $2)",
                                 lanes_, buffer, *start, predicate.text)});
    element = {element.text + "[l]", true};
  } else {
    const Code offset = Emit(position);
    element =
        Define(TypeName(stored), {absl::Substitute(always ? "$0[$1]" : "$2 ? $0[$1] : $3{}", buffer,
                                                   offset.text, predicate.text, TypeName(stored)),
                                  offset.varying || predicate.varying});
  }
  return IsNarrowFloat(stored) ? CallText("Widen", {element}) : element;
}

Code MethodBody::EmitReduce(const ir::ExprNode& reduce) {
  const ir::Dim& extent = reduce.dim.atom()->a;
  const Code count = Emit(extent);
  const std::string total = NewName();
  const std::string step = NewName();
  Line(absl::Substitute("Pack<$0, $1> $2; HVM_LANES($1) $2[l] = $3;", TypeName(reduce.dtype),
                        lanes_, total, Emit(ir::Identity(reduce.fn, reduce.dtype)).text));
  std::string steps = count.text;
  if (count.varying) {
    steps = NewName();
    Line(absl::Substitute("Index $0 = 0; HVM_LANES($1) $0 = Max<Index>($0, $2);", steps, lanes_,
                          count.text));
  }
  if (ir::BoundsOf(extent).max <= kUnrolledReduction && !count.varying &&
      !ir::Contains(reduce.args[0], Kind::kReduce)) {
    Line("HVM_UNROLL_REDUCTION");
  }
  Open(absl::Substitute("for (Index $0 = 0; $0 < $1; ++$0) {", step, steps));
  Name(reduce.dim, {step});
  const Code active{absl::Substitute("($0 < $1)", step, count.text), true};
  // The products of a matmul or a convolution are no multiply of the model's, as a prologue's are.
  const std::optional<ir::Compute>& root = parameters_.fused().root().compute;
  const bool is_dot = IsSumOfProducts(reduce) && root && IsSumOfProducts(*root->body);
  const Code term = count.varying ? EmitWhen(active, reduce.args[0])
                    : is_dot      ? EmitCall(*reduce.args[0], /*may_contract=*/true)
                                  : Emit(reduce.args[0]);
  const bool varying = term.varying || count.varying;
  const Code sum{total + (varying ? "[l]" : "[0]"), varying};
  Line(absl::StrCat(varying ? absl::StrCat("HVM_LANES(", lanes_, ") ") : "",
                    count.varying ? "if " + active.text + " " : "", sum.text, " = ",
                    CallText(ir::Name(reduce.fn), {sum, term}).text, ";"));
  Close("}");
  return sum;
}

Code MethodBody::EmitBind(const ir::ExprNode& bind) {
  const ir::Dim& extent = bind.dim.atom()->a;
  const Code index = Emit(bind.args[0]);
  const Code count = CallText("Index", {Emit(extent)});
  const Code predicate = scopes_.back().predicate;
  const Code clamped =
      bind.message.empty()
          ? CallText("CheckIndex", {index, count, {"false, nullptr, 0"}})
          : CallText("CheckIndex", {index,
                                    count,
                                    predicate.text.empty() ? Code{"true"} : predicate,
                                    {parameters_.StatusWord()},
                                    {parameters_.ErrorCode(bind.message)}});
  Name(bind.dim, Define("Index", clamped));
  Code found = ir::ProveLess(0, extent)
                   ? Emit(bind.args[1])
                   : EmitWhen(CallText("Less<Index>", {{"0"}, count}), bind.args[1]);
  if (bind.message.empty()) return found;
  const std::string type = TypeName(bind.dtype);
  return Define(type, CallText("UnlessSpoiled<" + type + ">",
                               {CallText("Less<u64>", {index, count}), found}));
}

void MethodBody::CheckOverflow(const ir::Expr& element, const ir::Value& value,
                               const fusion::Group& group) {
  const fusion::Fused& fused = parameters_.fused();
  if (!IsNarrowedToF16(value) || FitsF16(fused, element)) return;
  const std::string lanes = Pack(DType::kF32, Emit(element).text);
  const std::string status = parameters_.StatusWord();
  Line(absl::Substitute("if (OverflowsF16<$0>($1)) *$2 = $3;", MakesInfinities(fused, element),
                        lanes, status, parameters_.ErrorCode(OverflowMessage(group))));
}

void MethodBody::Store(const fusion::Store& store) {
  const DType stored = parameters_.fused().buffers()[store.buffer]->storage.dtype;
  const std::string buffer = parameters_.Buffer(store.buffer);
  const Code value = CallText("Narrow<" + TypeName(stored) + ">", {Emit(store.value)});
  if (const std::optional<std::string> start = VectorAt(store.offset, stored)) {
    Line(absl::Substitute("StorePack($0 + $1, $2);", buffer, *start, Pack(stored, value.text)));
  } else {
    Line(absl::Substitute("HVM_LANES($0) $1[$2] = $3;", lanes_, buffer, Emit(store.offset).text,
                          value.text));
  }
  const fusion::Fused& fused = parameters_.fused();
  CheckOverflow(store.value, *fused.buffers()[store.buffer], fused.group());
}

}  // namespace hvm::codegen
