// Walks over expressions: substitution, search and printing.
#include <set>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/expr.h"

namespace hvm::ir {
namespace {

using Kind = ExprNode::Kind;

// A bound variable is made anew each time, so a definition can be put into itself.
class Substitution {
 public:
  Substitution(std::vector<Dim> variables, std::vector<Dim> values, const LoadRewrite& load)
      : variables_(std::move(variables)), values_(std::move(values)), load_(load) {}

  Expr operator()(const Expr& expr) {
    if (const auto found = done_.find(expr.get()); found != done_.end()) return found->second;
    Expr result = Rebuild(expr);
    done_.emplace(expr.get(), result);
    return result;
  }

 private:
  Dim Apply(const Dim& dim) const { return Substitute(dim, variables_, values_); }

  Expr Rebuild(const Expr& expr) {
    // The body of a reduction or a binding, with `value` for its variable.
    const auto body = [&](const Dim& value) {
      Substitution inner = *this;
      inner.variables_.push_back(expr->dim);
      inner.values_.push_back(value);
      return inner(expr->args.back());
    };
    switch (expr->kind) {
      case Kind::kLiteral:
        return expr;
      case Kind::kIndex:
        return Index(Apply(expr->dim));
      case Kind::kLoad: {
        Position position;
        for (const Dim& index : expr->position) position.push_back(Apply(index));
        return load_ ? load_(expr->operand, expr->dtype, position)
                     : Load(expr->operand, expr->dtype, position);
      }
      case Kind::kIf: {
        const Expr condition = (*this)(expr->args[0]);
        if (const auto known = AsNumber(condition)) return (*this)(expr->args[*known != 0 ? 1 : 2]);
        const Expr taken = (*this)(expr->args[1]);
        return If(condition, taken, (*this)(expr->args[2]));
      }
      case Kind::kReduce:
        return Reduce(expr->fn, Apply(expr->dim.atom()->a), body);
      case Kind::kBind:
        return Bind((*this)(expr->args[0]), Apply(expr->dim.atom()->a), expr->message, body);
      case Kind::kCall:
        break;
    }
    std::vector<Expr> args;
    args.reserve(expr->args.size());
    for (const Expr& arg : expr->args) args.push_back((*this)(arg));
    return expr->fn == Fn::kCast ? Cast(args[0], expr->dtype) : Call(expr->fn, std::move(args));
  }

  std::vector<Dim> variables_;
  std::vector<Dim> values_;
  const LoadRewrite& load_;
  std::unordered_map<const ExprNode*, Expr> done_;
};

void Visit(const Expr& expr, std::set<const ExprNode*>& seen,
           const std::function<void(const Expr&)>& visit) {
  if (!seen.insert(expr.get()).second) return;
  for (const Expr& arg : expr->args) Visit(arg, seen, visit);
  visit(expr);
}

}  // namespace

Expr Substitute(const Expr& expr, const std::vector<Dim>& variables, const std::vector<Dim>& values,
                const LoadRewrite& load) {
  return Substitution(variables, values, load)(expr);
}

void ForEachPart(const Expr& expr, const std::function<void(const Expr&)>& visit) {
  std::set<const ExprNode*> seen;
  Visit(expr, seen, visit);
}

bool Contains(const Expr& expr, Kind kind) {
  bool found = false;
  ForEachPart(expr, [&](const Expr& part) { found = found || part->kind == kind; });
  return found;
}

std::string ToString(const Expr& expr) {
  const std::string args = absl::StrJoin(
      expr->args, ", ", [](std::string* text, const Expr& arg) { *text += ToString(arg); });
  switch (expr->kind) {
    case Kind::kLiteral:
      return IsFloat(expr->dtype) ? absl::StrCat(expr->real) : absl::StrCat(expr->integer);
    case Kind::kIndex:
      return ToString(expr->dim);
    case Kind::kLoad:
      return absl::StrCat("x", expr->operand, ToString(expr->position));
    case Kind::kIf:
      return absl::StrCat("If(", args, ")");
    case Kind::kReduce:
    case Kind::kBind:
      return absl::StrCat(expr->kind == Kind::kBind ? "Bind" : Name(expr->fn), "[",
                          ToString(expr->dim), " < ", ToString(expr->dim.atom()->a), "](", args,
                          ")");
    case Kind::kCall:
      break;
  }
  return absl::StrCat(expr->fn == Fn::kCast ? Name(expr->dtype) : Name(expr->fn), "(", args, ")");
}

}  // namespace hvm::ir
