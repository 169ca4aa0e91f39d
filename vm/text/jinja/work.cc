#include "vm/text/jinja/work.h"

#include <algorithm>
#include <utility>

#include "vm/errors.h"

namespace hvm::text::jinja {
namespace {

constexpr size_t kMaxSteps = 20'000'000;
constexpr int kMaxBuiltinDepth = 32;
// So few that the mappings of a real conversation cost nothing to search.
constexpr size_t kKeysPerStep = 10;

}  // namespace

bool Work::Spend(size_t steps) {
  spent_ += std::min(steps, kMaxSteps + 1);
  return spent_ <= kMaxSteps;
}

absl::Status Work::status() const {
  if (spent_ <= kMaxSteps) return absl::OkStatus();
  return vm::Invalid("it takes more than ", kMaxSteps, " steps, which is the limit");
}

absl::Status Work::EnterBuiltin() {
  if (builtin_depth_ == kMaxBuiltinDepth) {
    return vm::Invalid("filters call filters too deeply: the limit is ", kMaxBuiltinDepth,
                       " levels");
  }
  ++builtin_depth_;
  return absl::OkStatus();
}

Value Work::Generator(const Value& list) {
  generators_read_.push_back(false);
  return list.As(Flavor::kGenerator, generators_read_.size() - 1);
}

absl::Status Work::Read(const Value& sequence) {
  if (sequence.flavor() != Flavor::kGenerator) return absl::OkStatus();
  if (generators_read_[sequence.integer()]) {
    return vm::Invalid("a generator is read twice: pass it through `list` first");
  }
  generators_read_[sequence.integer()] = true;
  return absl::OkStatus();
}

bool Work::Equal(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return a == b;
  if (a.is(Kind::kString)) return a.text().size() == b.text().size() && Scan(a.text()) && a == b;
  if (a.flavor() != b.flavor()) return false;
  if (a.is(Kind::kDict)) {
    return a.entries().size() == b.entries().size() &&
           std::ranges::all_of(a.entries(), [&](const auto& entry) {
             const Value* other = Spend(1) ? Find(b.entries(), entry.first) : nullptr;
             return other != nullptr && Equal(*other, entry.second);
           });
  }
  if (a.items().empty()) return a == b;
  return std::ranges::equal(a.items(), b.items(), [&](const Value& x, const Value& y) {
    return Spend(1) && Equal(x, y);
  });
}

const Value* Work::Find(const Dict& dict, const Value& key) {
  if (!Spend(dict.size() / kKeysPerStep)) return nullptr;
  for (const auto& [candidate, value] : dict) {
    if (Equal(candidate, key)) return &value;
  }
  return nullptr;
}

const Value* Work::Find(const Dict& dict, std::string_view key) {
  const size_t steps = (dict.size() / kKeysPerStep) + (dict.size() * (key.size() / kBytesPerStep));
  return Spend(steps) ? text::Find(dict, key) : nullptr;
}

void Work::Set(Dict& dict, const Value& key, Value value) {
  if (const Value* found = Find(dict, key)) {
    *const_cast<Value*>(found) = std::move(value);  // NOLINT(*-const-cast): `dict` is not const.
  } else {
    dict.emplace_back(key, std::move(value));
  }
}

MarkedText Work::ToMarkedText(const Value& value) {
  const bool may = value.depth() == 0 ? Scan(value.marked()) : Spell(value);
  return may ? text::ToMarkedText(value) : MarkedText();
}

}  // namespace hvm::text::jinja
