#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/jinja/builtins.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {
namespace {

// Follows a dotted path such as "function.name". An absent path gives the item itself.
Result Follow(Work& work, Value item, const Value& path) {
  if (path.is_absent()) return item;
  const std::string steps = work.ToString(path);
  for (const auto step : absl::StrSplit(steps, '.')) {
    if (!work.Spend(1)) break;
    int64_t index = 0;
    const bool is_index = absl::SimpleAtoi(step, &index);
    const Value key = is_index ? Value::Integer(index) : Value::String(std::string(step));
    HVM_ASSIGN_OR_RETURN(item, Item(work, item, key));
  }
  return item;
}

// What each item is sorted or told apart by.
absl::StatusOr<List> Keys(Work& work, const List& items, const Value& path, bool case_sensitive) {
  List keys;
  for (const Value& item : items) {
    HVM_ASSIGN_OR_RETURN(const Value key, Follow(work, item, path));
    const bool fold = key.is(Kind::kString) && !case_sensitive;
    if (!work.Spend(1) || (fold && !work.Spell(key))) return work.status();
    keys.push_back(fold ? Value::String(Lowercase(key.text())) : key);
  }
  return keys;
}

Result Sorted(Work& work, const Value& sequence, const Value& path, bool case_sensitive,
              bool reverse) {
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(work, sequence));
  HVM_ASSIGN_OR_RETURN(const List keys, Keys(work, list.items(), path, case_sensitive));
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  absl::Status status;
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    if (!work.Spend(1) || work.Equal(keys[a], keys[b])) return false;
    const absl::StatusOr<bool> before = Compare(work, reverse ? ">" : "<", keys[a], keys[b]);
    status.Update(before.status());
    return before.value_or(false);
  });
  HVM_RETURN_IF_ERROR(status);
  List sorted;
  for (const size_t index : order) sorted.push_back(list.items()[index]);
  return Value::Of(std::move(sorted));
}

Result Sort(const Call& call) {
  return Sorted(call.work, call.subject, call[2], call[1].truth(), call[0].truth());
}

template <bool greatest>
Result Extreme(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const Value list,
                       Sorted(call.work, call.subject, call[1], call[0].truth(), greatest));
  return Item(call.work, list, Value::Integer(0));
}

Result Unique(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(call.work, call.subject));
  HVM_ASSIGN_OR_RETURN(const List keys, Keys(call.work, list.items(), call[1], call[0].truth()));
  Dict seen;
  List kept;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (call.work.Find(seen, keys[i]) != nullptr) continue;
    seen.emplace_back(keys[i], Value());
    kept.push_back(list.items()[i]);
  }
  return Value::Of(std::move(kept));
}

Result ToList(const Call& call) { return Iterate(call.work, call.subject); }

Result Length(const Call& call) {
  call.work.Scan(call.subject.text());
  if (call.subject.is(Kind::kString)) return Value::Integer(CountCharacters(call.subject.text()));
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(call.work, call.subject));
  return Value::Integer(list.items().size());
}

template <int index>
Result At(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(call.work, call.subject));
  return Item(call.work, list, Value::Integer(index));
}

Result Reverse(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(call.work, call.subject));
  return Slice(call.work, call.subject.is(Kind::kString) ? call.subject : list, Value::None(),
               Value::None(), Value::Integer(-1));
}

Result Join(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(call.work, call.subject));
  HVM_ASSIGN_OR_RETURN(const List parts,
                       Keys(call.work, list.items(), call[1], /*case_sensitive=*/true));
  const MarkedText separator = call.work.ToMarkedText(call[0]);
  HVM_RETURN_IF_ERROR(CheckSize(separator.size(), parts.size()));
  MarkedText text;
  for (const Value& part : parts) {
    if (&part != parts.data()) text.Append(separator);
    text.Append(call.work.ToMarkedText(part));
    HVM_RETURN_IF_ERROR(CheckSize(text.size()));
  }
  return Value::String(std::move(text));
}

// Applies the filter or test that the positional argument `at` names, with the arguments after it.
Result Forward(Work& work, Role role, const Arguments& arguments, size_t at, const Value& subject) {
  const List& all = arguments.positional;
  const Arguments rest{List(all.begin() + at + 1, all.end()), arguments.named};
  return CallBuiltin(work, role, all[at].text(), subject, rest);
}

Result Map(const Call& call) {
  if (!call.subject.truth()) return Value::Of(List());
  const auto& [positional, named] = call.arguments;
  const Value* path = call.work.Find(named, "attribute");
  const Value* fallback = call.work.Find(named, "default");
  if (positional.empty() && path == nullptr) return vm::Invalid("map needs a filter or attribute");
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(call.work, call.subject));
  List mapped;
  size_t weight = 0;
  for (const Value& item : list.items()) {
    HVM_ASSIGN_OR_RETURN(const Value value, positional.empty() ? Follow(call.work, item, *path)
                                                               : Forward(call.work, Role::kFilter,
                                                                         call.arguments, 0, item));
    call.work.Scan(value);
    mapped.push_back(value.is(Kind::kUndefined) && fallback != nullptr ? *fallback : value);
    HVM_RETURN_IF_ERROR(CheckSize(weight += value.weight()));
  }
  return Value::Of(std::move(mapped));
}

template <bool wanted, bool by_attribute>
Result Select(const Call& call) {
  if (!call.subject.truth()) return Value::Of(List());
  const List& positional = call.arguments.positional;
  const size_t test = by_attribute ? 1 : 0;
  if (positional.size() < test) return vm::Invalid("the attribute to select by is missing");
  HVM_ASSIGN_OR_RETURN(const Value list, Iterate(call.work, call.subject));
  call.work.Scan(list);
  List kept;
  for (const Value& item : list.items()) {
    HVM_ASSIGN_OR_RETURN(Value verdict,
                         Follow(call.work, item, by_attribute ? positional[0] : Value()));
    if (positional.size() > test) {
      HVM_ASSIGN_OR_RETURN(verdict, Forward(call.work, Role::kTest, call.arguments, test, verdict));
    }
    if (verdict.truth() == wanted) kept.push_back(item);
  }
  return Value::Of(std::move(kept));
}

Result Items(const Call& call) {
  if (!call.subject.is(Kind::kDict) && !call.subject.is(Kind::kUndefined)) {
    return Unexpected(call.subject, "a mapping");
  }
  call.work.Spend(2 * call.subject.entries().size());
  List pairs;
  for (const auto& [key, item] : call.subject.entries())
    pairs.push_back(Value::Of(List{key, item}).As(Flavor::kTuple));
  return Value::Of(std::move(pairs));
}

Result Values(const Call& call) {
  List values;
  for (const auto& entry : call.subject.entries()) values.push_back(entry.second);
  return Value::Of(std::move(values));
}

Result SortDict(const Call& call) {
  if (!call.subject.is(Kind::kDict)) return Unexpected(call.subject, "a mapping");
  HVM_ASSIGN_OR_RETURN(const Value pairs, Items(call));
  return Sorted(call.work, pairs, Value::Integer(call[1].text() == "value"), call[0].truth(),
                call[2].truth());
}

Result Get(const Call& call) {
  if (const Value* found = call.work.Find(call.subject.entries(), call[0])) return *found;
  return call.arguments.positional.size() > 1 ? call[1] : Value::None();
}

Result MakeDict(const Call& call) {
  Dict entries;
  for (const Value& base : call.arguments.positional) {
    if (!base.is(Kind::kDict)) return Unexpected(base, "a mapping");
    call.work.Scan(base);
    for (const auto& [key, value] : base.entries()) call.work.Set(entries, key, value);
  }
  for (const auto& [key, value] : call.arguments.named) call.work.Set(entries, key, value);
  return Value::Of(std::move(entries));
}

Result Range(const Call& call) {
  constexpr size_t kLongest = 100'000;  // As in Jinja's sandbox.
  const int64_t stop = call[call[1].is_absent() ? 0 : 1].integer();
  const int64_t step = call[2].is_absent() ? 1 : call[2].integer();
  if (step == 0) return vm::Invalid("a range's step is zero");
  List items;
  for (int64_t i = call[1].is_absent() ? 0 : call[0].integer(); step > 0 ? i < stop : i > stop;) {
    if (items.size() == kLongest)
      return vm::Invalid("a range up to ", stop, " is longer than ", kLongest,
                         ", which is the limit");
    items.push_back(Value::Integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value::Of(std::move(items));
}

template <Result (*make)(const Call&), Flavor flavor = Flavor::kGenerator>
Result Giving(const Call& call) {
  HVM_ASSIGN_OR_RETURN(const Value result, make(call));
  if (!result.is(Kind::kList)) return result;
  return flavor == Flavor::kGenerator ? call.work.Generator(result) : result.As(flavor);
}

using enum Role;
constexpr Parameter kCase = Optional("case_sensitive");
constexpr Parameter kPath = Optional("attribute");
constexpr bool kVariadic = true;

constexpr Builtin kSequenceBuiltins[] = {
    {kFilter, "list", ToList},
    {kFilter, "length", Length},
    {kFilter, "count", Length},
    {kFilter, "first", At<0>},
    {kFilter, "last", At<-1>},
    {kFilter, "reverse", Giving<Reverse>},
    {kFilter, "items", Giving<Items>},
    {kFilter, "join", Join, {Optional("d"), kPath}},
    {kFilter, "sort", Sort, {Optional("reverse"), kCase, kPath}},
    {kFilter, "dictsort", SortDict, {kCase, Optional("by", Kind::kString), Optional("reverse")}},
    {kFilter, "unique", Giving<Unique>, {kCase, kPath}},
    {kFilter, "min", Extreme<false>, {kCase, kPath}},
    {kFilter, "max", Extreme<true>, {kCase, kPath}},
    {kFilter, "map", Giving<Map>, {}, kVariadic},
    {kFilter, "select", Giving<Select<true, false>>, {}, kVariadic},
    {kFilter, "reject", Giving<Select<false, false>>, {}, kVariadic},
    {kFilter, "selectattr", Giving<Select<true, true>>, {}, kVariadic},
    {kFilter, "rejectattr", Giving<Select<false, true>>, {}, kVariadic},
    {kDictMethod, "items", Giving<Items, Flavor::kItems>},
    {kDictMethod, "keys", Giving<ToList, Flavor::kKeys>},
    {kDictMethod, "values", Giving<Values, Flavor::kValues>},
    {kDictMethod, "get", Get, {Required("key"), Optional("default")}},
    {kFunction, "dict", MakeDict, {}, kVariadic},
    {kFunction,
     "range",
     Range,
     {Required("start", Kind::kInteger), Optional("stop", Kind::kInteger),
      Optional("step", Kind::kInteger)}},
};

}  // namespace

std::span<const Builtin> SequenceBuiltins() { return kSequenceBuiltins; }

}  // namespace hvm::text::jinja
