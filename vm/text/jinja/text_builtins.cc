#include <algorithm>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/jinja/builtins.h"
#include "vm/text/json.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {
namespace {

size_t CountOrAll(const Value& count) {
  return count.is_absent() || count.integer() < 0 ? SIZE_MAX : count.integer();
}

Result Stringify(const Call& call) { return Value::String(call.work.ToMarkedText(call.subject)); }

Result Safe(const Call& call) {
  return Value::String(call.work.ToMarkedText(call.subject)).As(Flavor::kSafe);
}

// For a builtin that makes a safe string of a safe one.
template <Result (*run)(const Call&)>
Result KeepingSafe(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const Value text, run(call));
  return call.subject.is_safe() ? text.As(Flavor::kSafe) : text;
}

// For a method that would escape its arguments, or make several safe strings.
template <Result (*run)(const Call&)>
Result UnlessSafe(const Call& call) {
  if (!call.subject.is_safe()) return run(call);
  return absl::UnimplementedError(
      "`join`, `replace` and `split` of a `safe` string are not supported");
}

// The text of what is about to be handled a character at a time.
MarkedText Spelled(Work& work, const Value& value) {
  return work.Spell(value) ? work.ToMarkedText(value) : MarkedText();
}

Result Lower(const Call& call) {
  return Value::String(Spelled(call.work, call.subject).Rewritten(Lowercase));
}
Result Upper(const Call& call) {
  return Value::String(Spelled(call.work, call.subject).Rewritten(Uppercase));
}

// Capitalises the first character and each that follows a break, and lowers the rest.
Value Capitalized(Work& work, const Value& subject, bool (*is_break)(char32_t)) {
  work.Spell(subject);
  bool capital = true;
  return Value::String(Spelled(work, subject).Rewritten([&](std::string_view run) {
    std::string result;
    for (std::string_view character : Characters(run)) {
      result += capital ? Uppercase(character) : Lowercase(character);
      capital = is_break(CodePoint(character));
    }
    return result;
  }));
}

Result Capitalize(const Call& call) {
  return Capitalized(call.work, call.subject, [](char32_t) { return false; });
}

Result TitleFilter(const Call& call) {
  return Capitalized(call.work, call.subject, [](char32_t code) {
    return IsPythonSpace(code) || std::u32string_view(U"-({[<").find(code) != std::string::npos;
  });
}

Result TitleMethod(const Call& call) {
  return Capitalized(call.work, call.subject, [](char32_t code) {
    const std::string_view category = Category(code);
    return category != "Lu" && category != "Ll" && category != "Lt";
  });
}

template <bool left, bool right>
Result Strip(const Call& call) {
  const auto strip = [&](char32_t code) {
    if (!call.work.Spend(1)) return false;
    if (call[0].is_absent()) return IsPythonSpace(code);
    return call.work.Scan(call[0]) &&
           Search(call[0].text(), ToUtf8(code)) != std::string_view::npos;
  };
  const MarkedText whole = call.work.ToMarkedText(call.subject);
  const std::string_view text = left ? StripLeft(whole.view(), strip) : whole.view();
  return Value::String(whole.Part(right ? StripRight(text, strip) : text));
}

template <bool start>
Result HasAffix(const Call& call) {
  const std::string_view text = call.subject.text();
  for (const Value& affix : call[0].is(Kind::kList) ? call[0].items() : List{call[0]}) {
    if (!affix.is(Kind::kString)) return Unexpected(affix, "a string");
    if (!call.work.Spend(1) || !call.work.Scan(affix)) break;
    if (start ? text.starts_with(affix.text()) : text.ends_with(affix.text())) {
      return Value::Bool(true);
    }
  }
  return Value::Bool(false);
}

Result FindText(const Call& call) {
  const std::string_view text = call.subject.text();
  call.work.Scan(text);
  const size_t at = Search(text, call[0].text());
  return Value::Integer(at == text.npos ? -1 : CountCharacters(text.substr(0, at)));
}

Result ReplaceText(const Call& call) {
  const MarkedText text = call.work.ToMarkedText(call.subject);
  const std::string from = call.work.ToString(call[0]);
  const MarkedText to = call.work.ToMarkedText(call[1]);
  if (from.empty()) return absl::UnimplementedError("replacing an empty string is not supported");
  const size_t limit = CountOrAll(call[2]);
  const size_t count = (text.size() - Replace(text.view(), from, "", limit).size()) / from.size();
  HVM_RETURN_IF_ERROR(CheckSize(to.size(), count));
  call.work.Spend(count / 4);
  return Value::String(text.Replaced(from, to, limit));
}

Result Split(const Call& call) {
  const bool at_spaces = call[0].is_absent();
  const std::string_view separator = call[0].text();
  if (!at_spaces && separator.empty()) return vm::Invalid("split: the separator is empty");
  const auto is_word = [](char32_t code) { return !IsPythonSpace(code); };
  const MarkedText& whole = call.subject.marked();
  std::string_view rest = whole.view();
  at_spaces ? call.work.Spell(call.subject) : call.work.Scan(rest);
  List parts;
  while (call.work.Spend(1)) {
    HVM_RETURN_IF_ERROR(CheckSize(sizeof(Value), parts.size()));
    if (at_spaces) rest = StripLeft(rest, IsPythonSpace);
    const size_t end =
        at_spaces ? rest.size() - StripLeft(rest, is_word).size() : Search(rest, separator);
    if (end >= rest.size() || parts.size() == CountOrAll(call[1])) break;
    parts.push_back(Value::String(whole.Part(rest.substr(0, end))));
    rest.remove_prefix(end + separator.size());
  }
  if (!at_spaces || !rest.empty()) parts.push_back(Value::String(whole.Part(rest)));
  return Value::Of(std::move(parts));
}

Result JoinMethod(const Call& call) {
  return CallBuiltin(call.work, Role::kFilter, "join", call[0], {{call.subject}});
}

// An indentation is a string, or a number of spaces.
Result Indentation(Work& work, const Value& width) {
  return width.is(Kind::kString) ? Result(width)
                                 : Calculate(work, "*", Value::String(Trusted(" ")), width);
}

Result Indent(const Call& call) {
  if (!call.subject.is(Kind::kString)) return Unexpected(call.subject, "a string to indent");
  HVM_ASSIGN_OR_RETURN(const Value margin,
                       Indentation(call.work, call[0].is_absent() ? Value::Integer(4) : call[0]));
  call.work.Spell(call.subject);
  call.work.Scan(margin);
  const MarkedText newline = Trusted("\n");
  const MarkedText lines = call.subject.marked().Replaced("\r\n", newline).Replaced("\r", newline);
  const std::string_view text = lines.view();
  HVM_RETURN_IF_ERROR(CheckSize(margin.text().size(), std::ranges::count(text, '\n')));
  MarkedText result = call[1].truth() ? margin.marked() : MarkedText();
  for (size_t i = 0; i < text.size(); ++i) {
    result.Append(lines, text.substr(i, 1));
    const bool blank_follows = i + 1 == text.size() || text[i + 1] == '\n';
    if (text[i] == '\n' && (!blank_follows || call[2].truth())) result.Append(margin.marked());
  }
  return Value::String(std::move(result));
}

// transformers' tojson, which unlike Jinja's escapes no HTML and keeps the order of keys.
Result ToJson(const Call& call) {
  JsonStyle style{.ensure_ascii = call[0].truth(), .sort_keys = call[3].truth()};
  if (!call[1].is_absent()) {
    HVM_ASSIGN_OR_RETURN(const Value margin, Indentation(call.work, call[1]));
    style.indent = call.work.ToMarkedText(margin);
    style.item_separator = Trusted(",");
  }
  if (!call[2].is_absent()) {
    if (call[2].items().size() != 2) return vm::Invalid("tojson: expected two separators");
    style.item_separator = call.work.ToMarkedText(call[2].items()[0]);
    style.key_separator = call.work.ToMarkedText(call[2].items()[1]);
  }
  if (call.subject.is(Kind::kUndefined)) return Unexpected(call.subject, "");
  call.work.Spend(call.subject.weight() / sizeof(Value));
  HVM_ASSIGN_OR_RETURN(MarkedText text, WriteJson(call.subject, style, kMaxBytes));
  call.work.Spend(text.size() / 8);
  return Value::String(std::move(text));
}

using enum Role;
constexpr Parameter kChars = Optional("chars", Kind::kString);
constexpr Parameter kCount = Optional("count", Kind::kInteger);

constexpr Builtin kTextBuiltins[] = {
    {kFilter, "string", KeepingSafe<Stringify>},
    {kFilter, "safe", Safe},
    {kFilter, "lower", KeepingSafe<Lower>},
    {kFilter, "upper", KeepingSafe<Upper>},
    {kFilter, "capitalize", KeepingSafe<Capitalize>},
    {kFilter, "title", TitleFilter},
    {kFilter, "trim", KeepingSafe<Strip<true, true>>, {kChars}},
    {kFilter, "replace", ReplaceText, {Required("old"), Required("new"), kCount}},
    {kFilter,
     "indent",
     KeepingSafe<Indent>,
     {Optional("width"), Optional("first"), Optional("blank")}},
    {kFilter,
     "tojson",
     ToJson,
     {Optional("ensure_ascii"), Optional("indent"), Optional("separators"), Optional("sort_keys")}},
    {kStringMethod, "lower", KeepingSafe<Lower>},
    {kStringMethod, "upper", KeepingSafe<Upper>},
    {kStringMethod, "capitalize", KeepingSafe<Capitalize>},
    {kStringMethod, "title", KeepingSafe<TitleMethod>},
    {kStringMethod, "strip", KeepingSafe<Strip<true, true>>, {kChars}},
    {kStringMethod, "lstrip", KeepingSafe<Strip<true, false>>, {kChars}},
    {kStringMethod, "rstrip", KeepingSafe<Strip<false, true>>, {kChars}},
    {kStringMethod, "startswith", HasAffix<true>, {Required("prefix")}},
    {kStringMethod, "endswith", HasAffix<false>, {Required("suffix")}},
    {kStringMethod, "find", FindText, {Required("sub", Kind::kString)}},
    {kStringMethod, "join", UnlessSafe<JoinMethod>, {Required("iterable")}},
    {kStringMethod,
     "replace",
     UnlessSafe<ReplaceText>,
     {Required("old", Kind::kString), Required("new", Kind::kString), kCount}},
    {kStringMethod,
     "split",
     UnlessSafe<Split>,
     {Optional("sep", Kind::kString), Optional("maxsplit", Kind::kInteger)}},
};

}  // namespace

std::span<const Builtin> TextBuiltins() { return kTextBuiltins; }

}  // namespace hvm::text::jinja
