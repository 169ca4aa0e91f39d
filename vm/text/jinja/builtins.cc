#include "vm/text/jinja/builtins.h"

#include <algorithm>
#include <cmath>
#include <ctime>

#include "absl/strings/numbers.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {
namespace {

template <Kind... kinds>
Result Is(const Call& call) {
  return Value::Bool((call.subject.is(kinds) || ...));
}

constexpr auto kIsIterable = Is<Kind::kString, Kind::kList, Kind::kDict, Kind::kUndefined>;

Result IsIndexed(const Call& call) {
  return call.subject.is_indexed() ? kIsIterable(call) : Value::Bool(false);
}

Result IsDefined(const Call& call) { return Value::Bool(!call.subject.is(Kind::kUndefined)); }

template <bool truth>
Result IsBool(const Call& call) {
  return Value::Bool(call.subject.is(Kind::kBool) && call.subject.truth() == truth);
}

Result IsSame(const Call& call) {
  return Value::Bool(call.subject.kind() == call[0].kind() &&
                     call.work.Equal(call.subject, call[0]));
}

template <char... symbol>
Result Holds(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const bool holds,
                       Compare(call.work, std::string{symbol...}, call.subject, call[0]));
  return Value::Bool(holds);
}

Result Leaves(Work& work, const Value& dividend, const Value& divisor, int64_t remainder) {
  HVM_ASSIGN_OR_RETURN(const Value found, Calculate(work, "%", dividend, divisor));
  return Value::Bool(found == Value::Integer(remainder));
}

Result IsEven(const Call& call) { return Leaves(call.work, call.subject, Value::Integer(2), 0); }
Result IsOdd(const Call& call) { return Leaves(call.work, call.subject, Value::Integer(2), 1); }
Result IsDivisible(const Call& call) { return Leaves(call.work, call.subject, call[0], 0); }

Result Default(const Call& call) {
  const bool missing = call[1].truth() ? !call.subject.truth() : call.subject.is(Kind::kUndefined);
  if (!missing) return call.subject;
  return call.arguments.positional.empty() && call[0].is(Kind::kUndefined) ? Value::String("")
                                                                           : call[0];
}

Result ToFloat(const Call& call) {
  if (call.subject.is(Kind::kUndefined)) return Unexpected(call.subject, "");
  double number = call.subject.number();
  if (call.subject.is_number() || absl::SimpleAtod(call.work.ToString(call.subject), &number)) {
    return Value::Float(number);
  }
  return call[0].is(Kind::kUndefined) ? Value::Float(0) : call[0];
}

Result ToInteger(const Call& call) {
  if (call.subject.is(Kind::kUndefined)) return Unexpected(call.subject, "");
  const std::string text = call.work.ToString(call.subject);
  int64_t integer = call.subject.integer();
  if (call.subject.is_integral() || absl::SimpleAtoi(text, &integer))
    return Value::Integer(integer);
  if (double number = 0; absl::SimpleAtod(text, &number) && std::isfinite(number)) {
    if (std::abs(number) >= 0x1p63) return vm::Invalid(Quoted(text), " does not fit in 64 bits");
    return Value::Integer(static_cast<int64_t>(number));
  }
  return call[0].is(Kind::kUndefined) ? Value::Integer(0) : call[0];
}

Result Absolute(const Call& call) {
  return Calculate(call.work, call.subject.number() < 0 ? "-" : "+", Value::Integer(0),
                   call.subject);
}

Result Raise(const Call& call) { return vm::Invalid(call.work.ToString(call[0])); }

Result FormatNow(const Call& call) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string format = call.work.ToString(call[0]);
  call.work.Spell(call[0]);
  std::string text(format.size() + 256, '\0');
  text.resize(std::strftime(text.data(), text.size(), format.c_str(), &local));
  return Value::String(
      MarkedText(TakeCharacters(text, /*last=*/true), call[0].marked().TrustOf(call[0].text())));
}

using enum Role;
constexpr Parameter kOther = Required("other");

constexpr Builtin kBuiltins[] = {
    {kTest, "defined", IsDefined},
    {kTest, "undefined", Is<Kind::kUndefined>},
    {kTest, "none", Is<Kind::kNone>},
    {kTest, "boolean", Is<Kind::kBool>},
    {kTest, "integer", Is<Kind::kInteger>},
    {kTest, "float", Is<Kind::kFloat>},
    {kTest, "number", Is<Kind::kBool, Kind::kInteger, Kind::kFloat>},
    {kTest, "string", Is<Kind::kString>},
    {kTest, "mapping", Is<Kind::kDict>},
    {kTest, "sequence", IsIndexed},
    {kTest, "iterable", kIsIterable},
    {kTest, "true", IsBool<true>},
    {kTest, "false", IsBool<false>},
    {kTest, "even", IsEven},
    {kTest, "odd", IsOdd},
    {kTest, "divisibleby", IsDivisible, {Required("num")}},
    {kTest, "sameas", IsSame, {kOther}},
    {kTest, "equalto", Holds<'=', '='>, {kOther}},
    {kTest, "eq", Holds<'=', '='>, {kOther}},
    {kTest, "==", Holds<'=', '='>, {kOther}},
    {kTest, "ne", Holds<'!', '='>, {kOther}},
    {kTest, "!=", Holds<'!', '='>, {kOther}},
    {kTest, "lt", Holds<'<'>, {kOther}},
    {kTest, "le", Holds<'<', '='>, {kOther}},
    {kTest, "gt", Holds<'>'>, {kOther}},
    {kTest, "ge", Holds<'>', '='>, {kOther}},
    {kTest, "in", Holds<'i', 'n'>, {Required("seq")}},
    {kFilter, "default", Default, {Optional("default_value"), Optional("boolean")}},
    {kFilter, "d", Default, {Optional("default_value"), Optional("boolean")}},
    {kFilter, "float", ToFloat, {Optional("default")}},
    {kFilter, "int", ToInteger, {Optional("default")}},
    {kFilter, "abs", Absolute},
    {kFunction, "raise_exception", Raise, {Required("message")}},
    {kFunction, "strftime_now", FormatNow, {Required("format", Kind::kString)}},
};

const Builtin* FindBuiltin(Role role, std::string_view name) {
  for (const auto table :
       {std::span<const Builtin>(kBuiltins), TextBuiltins(), SequenceBuiltins()}) {
    for (const Builtin& builtin : table) {
      if (builtin.role == role && builtin.name == name) return &builtin;
    }
  }
  return nullptr;
}

absl::Status Bind(const Builtin& builtin, Call& call) {
  const auto& [positional, named] = call.arguments;
  size_t used = 0;
  for (size_t i = 0; i < kMaxParameters && !builtin.parameters[i].name.empty(); ++i) {
    const auto& [name, kind, required] = builtin.parameters[i];
    const Value* given = i < positional.size() ? &positional[i] : call.work.Find(named, name);
    if (given == nullptr) {
      if (required) return vm::Invalid("the argument ", Quoted(name), " is missing");
      continue;
    }
    const bool unset = !required && given->is(Kind::kNone);
    if (kind != Kind::kUndefined && !given->is(kind) && !unset) {
      return Unexpected(*given, Describe(kind));
    }
    call.bound[i] = *given;
    ++used;
  }
  if (used == positional.size() + named.size()) return absl::OkStatus();
  for (const auto& [name, value] : named) {
    if (std::ranges::count(builtin.parameters, name.text(), &Parameter::name) == 0) {
      return vm::Invalid("the argument ", Quoted(name.text()), " is not supported");
    }
  }
  return vm::Invalid("there are too many arguments");
}

}  // namespace

bool HasBuiltin(Role role, std::string_view name) { return FindBuiltin(role, name) != nullptr; }

Result CallBuiltin(Work& work, Role role, std::string_view name, const Value& subject,
                   const Arguments& arguments) {
  const Builtin* builtin = FindBuiltin(role, name);
  if (builtin == nullptr) {
    const char* noun = role == kFilter ? "filter " : role == kTest ? "test " : "function ";
    return absl::UnimplementedError(absl::StrCat("the ", noun, Quoted(name), " is not supported"));
  }
  work.Spend(1 + arguments.positional.size() + arguments.named.size());
  HVM_RETURN_IF_ERROR(work.status());
  Call call{work, subject, arguments};
  if (const absl::Status status = builtin->variadic ? absl::OkStatus() : Bind(*builtin, call);
      !status.ok()) {
    return vm::Prefixed(std::string(name), status);
  }
  HVM_RETURN_IF_ERROR(work.EnterBuiltin());
  Result result = builtin->run(call);
  work.LeaveBuiltin();
  return result;
}

}  // namespace hvm::text::jinja
