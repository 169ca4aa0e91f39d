#include "vm/text/jinja/renderer.h"

#include <memory>
#include <span>
#include <utility>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/jinja/builtins.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {
namespace {

constexpr int kMaxDepth = 500;
constexpr int kMaxMadeDepth = 2 * kMaxValueDepth;
// What a pass of a loop and a macro's definition cost besides their expressions. A macro keeps
// the scopes around it, `loop` included, until the end.
constexpr size_t kStepsPerPass = 4;
constexpr size_t kStepsPerMacro = 32;

struct Scope {
  std::shared_ptr<const Scope> outer;
  Dict variables;
};

struct Macro {
  const Node* definition;
  std::shared_ptr<Scope> scope;
};

Value LoopVariable(const List& items, int64_t index) {
  const int64_t length = std::ssize(items);
  Dict loop;
  const auto add = [&](std::string_view name, Value value) {
    loop.emplace_back(Value::String(name), std::move(value));
  };
  add("index0", Value::Integer(index));
  add("index", Value::Integer(index + 1));
  add("first", Value::Bool(index == 0));
  add("last", Value::Bool(index + 1 == length));
  add("length", Value::Integer(length));
  add("revindex0", Value::Integer(length - index - 1));
  add("revindex", Value::Integer(length - index));
  if (index > 0) add("previtem", items[index - 1]);
  if (index + 1 < length) add("nextitem", items[index + 1]);
  return Value::Of(std::move(loop));
}

class Renderer {
 public:
  explicit Renderer(Dict variables) { scope_->variables = std::move(variables); }

  absl::StatusOr<MarkedText> Run(const Node& root) {
    const absl::Status status = Evaluate(root).status();
    if (!status.ok()) return vm::Prefixed(absl::StrCat("line ", failed_line_), status);
    return std::move(output_);
  }

 private:
  enum class Flow : uint8_t { kOnward, kBreak, kContinue };

  // Makes a new scope inside `outer` the current one for as long as it lives.
  class Inside {
   public:
    Inside(Renderer& renderer, const std::shared_ptr<Scope>& outer)
        : current_(renderer.scope_),
          before_(std::exchange(current_, std::make_shared<Scope>(Scope{outer}))) {}
    Inside(const Inside&) = delete;
    ~Inside() { current_ = std::move(before_); }

   private:
    std::shared_ptr<Scope>& current_;
    std::shared_ptr<Scope> before_;
  };

  // A statement's value is undefined.
  Result Evaluate(const Node& node) {
    ++depth_;
    Result result = depth_ <= kMaxDepth ? Dispatch(node)
                                        : vm::Invalid("macros recurse too deeply: the limit is ",
                                                      kMaxDepth, " levels of evaluation");
    --depth_;
    if (const absl::Status status = result.ok() ? Charge(node, *result) : work_.status();
        !status.ok()) {
      result = status;
    }
    if (!result.ok() && failed_line_ == 0) failed_line_ = node.line;
    return result;
  }

  absl::Status Charge(const Node& node, const Value& value) {
    const bool made = node.form != Form::kName && node.form != Form::kAttribute &&
                      node.form != Form::kItem && node.form != Form::kLiteral;
    if (made) work_.Scan(value);
    if (!work_.Spend(1) || !work_.Scan(node.name)) return work_.status();
    if (value.depth() > kMaxMadeDepth) {
      return vm::Invalid("a value is nested too deeply: the limit is ", kMaxMadeDepth, " levels");
    }
    return CheckSize(std::max(value.weight(), output_.size() + output_.mark_bytes()));
  }

  Result Dispatch(const Node& node) {
    switch (node.form) {
      case Form::kLiteral:
        return node.literal;
      case Form::kName:
        return Look(node.name);
      case Form::kCall:
      case Form::kFilter:
      case Form::kTest:
        return Invoke(node);
      case Form::kAnd:
      case Form::kOr:
      case Form::kConditional:
        return Choose(node);
      case Form::kComparison:
        return CompareChain(node);
      case Form::kCapture: {
        const Inside inside(*this, scope_);
        return Capture(node.children[0]);
      }
      case Form::kBlock:
        return RunBlock(node);
      case Form::kIf:
        return RunIf(node);
      case Form::kFor:
        return RunFor(node);
      case Form::kSet: {
        HVM_ASSIGN_OR_RETURN(const Value value, Evaluate(node.children[1]));
        HVM_RETURN_IF_ERROR(Assign(node.children[0], value));
        return Value();
      }
      case Form::kMacro:
        Define(node.name, Value::Handle(Kind::kMacro, macros_.size()));
        work_.Spend(kStepsPerMacro + scope_->variables.size());
        macros_.push_back({&node, scope_});
        return Value();
      case Form::kBreak:
      case Form::kContinue:
        flow_ = node.form == Form::kBreak ? Flow::kBreak : Flow::kContinue;
        return Value();
      default:
        return Combine(node);
    }
  }

  // The forms that evaluate all their children first.
  Result Combine(const Node& node) {
    List operands;
    for (const Node& child : node.children) {
      HVM_ASSIGN_OR_RETURN(operands.emplace_back(), Evaluate(child));
    }
    switch (node.form) {
      case Form::kList:
        return Value::Of(std::move(operands))
            .As(node.name.empty() ? Flavor::kList : Flavor::kTuple);
      case Form::kDict: {
        Dict entries;
        for (size_t i = 0; i < operands.size(); i += 2)
          work_.Set(entries, operands[i], operands[i + 1]);
        return Value::Of(std::move(entries));
      }
      case Form::kAttribute:
        return Member(operands[0], Value::String(node.name), /*prefer_method=*/true);
      case Form::kItem:
        return Member(operands[0], operands[1], /*prefer_method=*/false);
      case Form::kSlice:
        return Slice(work_, operands[0], operands[1], operands[2], operands[3]);
      case Form::kNot:
        return Value::Bool(!operands[0].truth());
      case Form::kOperator:
        return Calculate(work_, node.name, operands[0], operands[1]);
      case Form::kOutput:
        output_.Append(work_.ToMarkedText(operands[0]));
        return Value();
      default:
        return operands[0];
    }
  }

  Value Look(const std::string& name) {
    for (const Scope* scope = scope_.get(); scope != nullptr; scope = scope->outer.get()) {
      if (const Value* found = work_.Find(scope->variables, name)) return *found;
    }
    const bool is_function = name == "namespace" || HasBuiltin(Role::kFunction, name);
    return is_function ? Value::Method(Value::None(), name) : Value::Undefined(name);
  }

  static Role MethodRole(const Value& receiver) {
    if (receiver.is(Kind::kString)) return Role::kStringMethod;
    return receiver.is(Kind::kDict) ? Role::kDictMethod : Role::kFunction;
  }

  // `object.items` and `object["items"]` differ only in which they try first.
  Result Member(const Value& object, const Value& key, bool prefer_method) {
    if (object.is(Kind::kNamespace)) {
      const Value* found = work_.Find(namespaces_[object.integer()], key);
      return found != nullptr ? *found : Value::Undefined(work_.ToString(key));
    }
    HVM_ASSIGN_OR_RETURN(const Value item, Item(work_, object, key));
    const Role role = MethodRole(object);
    const bool is_method = (prefer_method || item.is(Kind::kUndefined)) &&
                           role != Role::kFunction && HasBuiltin(role, key.text());
    return is_method ? Value::Method(object, key.text()) : item;
  }

  Result Choose(const Node& node) {
    HVM_ASSIGN_OR_RETURN(const Value first, Evaluate(node.children[0]));
    if (node.form == Form::kConditional) return Evaluate(node.children[first.truth() ? 1 : 2]);
    if (first.truth() == (node.form == Form::kOr)) return first;
    return Evaluate(node.children[1]);
  }

  Result CompareChain(const Node& node) {
    HVM_ASSIGN_OR_RETURN(Value left, Evaluate(node.children[0]));
    for (const Node& link : std::span(node.children).subspan(1)) {
      HVM_ASSIGN_OR_RETURN(Value right, Evaluate(link.children[0]));
      HVM_ASSIGN_OR_RETURN(const bool holds, Compare(work_, link.name, left, right));
      if (!holds) return Value::Bool(false);
      left = std::move(right);
    }
    return Value::Bool(true);
  }

  absl::Status AddArgument(const Node& node, Arguments& arguments) {
    HVM_ASSIGN_OR_RETURN(Value value, Evaluate(node));
    if (node.form != Form::kKeyword) {
      arguments.positional.push_back(std::move(value));
    } else if (!node.name.empty()) {
      work_.Set(arguments.named, Value::String(Trusted(node.name)), std::move(value));
    } else {
      if (!value.is(Kind::kDict)) return Unexpected(value, "a mapping after **");
      work_.Scan(value);
      for (const auto& [name, item] : value.entries()) work_.Set(arguments.named, name, item);
    }
    return absl::OkStatus();
  }

  Result Invoke(const Node& node) {
    HVM_ASSIGN_OR_RETURN(const Value first, Evaluate(node.children[0]));
    Arguments arguments;
    for (const Node& argument : std::span(node.children).subspan(1)) {
      HVM_RETURN_IF_ERROR(AddArgument(argument, arguments));
    }
    if (node.form == Form::kFilter)
      return CallBuiltin(work_, Role::kFilter, node.name, first, arguments);
    if (node.form == Form::kTest)
      return CallBuiltin(work_, Role::kTest, node.name, first, arguments);
    if (first.is(Kind::kMacro)) return CallMacro(macros_[first.integer()], arguments);
    if (first.is(Kind::kUndefined)) {
      return vm::Invalid("cannot call ", Quoted(first.text()),
                         ": it is undefined or not supported");
    }
    if (!first.is(Kind::kMethod)) return Unexpected(first, "something to call");
    const Value& receiver = first.items()[0];
    const std::string_view name = first.items()[1].text();
    if (name != "namespace")
      return CallBuiltin(work_, MethodRole(receiver), name, receiver, arguments);
    HVM_ASSIGN_OR_RETURN(const Value fields,
                         CallBuiltin(work_, Role::kFunction, "dict", {}, arguments));
    work_.Scan(fields);
    namespaces_.push_back(fields.entries());
    return Value::Handle(Kind::kNamespace, namespaces_.size() - 1);
  }

  Result CallMacro(const Macro& macro, const Arguments& arguments) {
    const Node& definition = *macro.definition;
    const Inside inside(*this, macro.scope);
    const auto& [positional, named] = arguments;
    size_t used = 0;
    for (size_t i = 0; i + 1 < definition.children.size(); ++i) {
      const Node& parameter = definition.children[i + 1];
      const Value* given =
          i < positional.size() ? &positional[i] : work_.Find(named, parameter.name);
      HVM_ASSIGN_OR_RETURN(Value value, given != nullptr ? Result(*given) : Evaluate(parameter));
      work_.Scan(parameter.name);
      Define(parameter.name, std::move(value));
      used += given != nullptr;
    }
    if (used < positional.size() + named.size()) {
      return vm::Invalid("the macro ", Quoted(definition.name), " does not take these arguments");
    }
    return Capture(definition.children[0]);
  }

  Result Capture(const Node& body) {
    const size_t start = output_.size();
    HVM_RETURN_IF_ERROR(Evaluate(body).status());
    return Value::String(output_.TakeFrom(start));
  }

  void Define(const std::string& name, Value value) {
    work_.Set(scope_->variables, Value::String(name), std::move(value));
  }

  absl::Status Assign(const Node& target, const Value& value) {
    if (!work_.Scan(target.name)) return work_.status();
    if (target.form == Form::kName) {
      Define(target.name, value);
      return absl::OkStatus();
    }
    if (target.form == Form::kAttribute) {
      HVM_ASSIGN_OR_RETURN(const Value object, Evaluate(target.children[0]));
      if (!object.is(Kind::kNamespace)) return Unexpected(object, "a namespace to assign in");
      work_.Set(namespaces_[object.integer()], Value::String(target.name), value);
      return absl::OkStatus();
    }
    if (target.form != Form::kList) return vm::Invalid("only names can be assigned to");
    HVM_ASSIGN_OR_RETURN(const Value parts, Iterate(work_, value));
    if (parts.items().size() != target.children.size()) {
      return vm::Invalid("cannot unpack ", parts.items().size(), " values into ",
                         target.children.size(), " names");
    }
    work_.Scan(parts);
    for (size_t i = 0; i < target.children.size(); ++i) {
      HVM_RETURN_IF_ERROR(Assign(target.children[i], parts.items()[i]));
    }
    return absl::OkStatus();
  }

  Result RunBlock(const Node& node) {
    for (size_t i = 0; i < node.children.size() && flow_ == Flow::kOnward; ++i) {
      HVM_RETURN_IF_ERROR(Evaluate(node.children[i]).status());
    }
    return Value();
  }

  Result RunIf(const Node& node) {
    for (size_t i = 0; i < node.children.size(); i += 2) {
      HVM_ASSIGN_OR_RETURN(const Value condition, Evaluate(node.children[i]));
      if (condition.truth()) return Evaluate(node.children[i + 1]);
    }
    return Value();
  }

  // The items of a loop that pass its condition.
  absl::StatusOr<List> LoopItems(const Node& loop) {
    HVM_ASSIGN_OR_RETURN(const Value sequence, Evaluate(loop.children[1]));
    HVM_ASSIGN_OR_RETURN(const Value all, Iterate(work_, sequence));
    const Inside inside(*this, scope_);
    List items;
    for (const Value& item : all.items()) {
      HVM_RETURN_IF_ERROR(Assign(loop.children[0], item));
      HVM_ASSIGN_OR_RETURN(const Value condition, Evaluate(loop.children[2]));
      if (condition.truth()) items.push_back(item);
    }
    return items;
  }

  Result RunFor(const Node& node) {
    HVM_ASSIGN_OR_RETURN(const List items, LoopItems(node));
    for (size_t i = 0; i < items.size(); ++i) {
      work_.Spend(kStepsPerPass);
      const Inside inside(*this, scope_);
      Define("loop", LoopVariable(items, i));
      HVM_RETURN_IF_ERROR(Assign(node.children[0], items[i]));
      HVM_RETURN_IF_ERROR(Evaluate(node.children[3]).status());
      if (std::exchange(flow_, Flow::kOnward) == Flow::kBreak) break;
    }
    if (!items.empty()) return Value();
    const Inside inside(*this, scope_);
    return Evaluate(node.children[4]);
  }

  std::shared_ptr<Scope> scope_ = std::make_shared<Scope>();
  std::vector<Dict> namespaces_;
  std::vector<Macro> macros_;
  MarkedText output_;
  Flow flow_ = Flow::kOnward;
  int depth_ = 0;
  Work work_;
  int failed_line_ = 0;
};

}  // namespace

absl::StatusOr<MarkedText> Render(const Node& root, Dict variables) {
  return Renderer(std::move(variables)).Run(root);
}

}  // namespace hvm::text::jinja
