#include "vm/text/json.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "schema/base/json_events.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::text {
namespace {

class ValueBuilder final : public JsonEvents {
 public:
  void Null() override { stack_.push_back(Value::None()); }
  void Bool(bool truth) override { stack_.push_back(Value::Bool(truth)); }
  void Integer(int64_t integer) override { stack_.push_back(Value::Integer(integer)); }
  void Unsigned(uint64_t integer) override {
    Number(static_cast<double>(integer), std::to_string(integer));
  }
  void Number(double nearest, std::string_view spelling) override {
    const bool integral = spelling.find_first_not_of("-0123456789") == spelling.npos;
    stack_.push_back(Value::Float(nearest, std::string(integral ? spelling : "")));
  }
  void String(std::string_view text) override { stack_.push_back(Value::String(text)); }
  void Key(std::string_view text) override { String(text); }

  void Array(size_t items) override {
    const auto first = stack_.end() - static_cast<ptrdiff_t>(items);
    Close(items, Value::Of(List(std::move_iterator(first), std::move_iterator(stack_.end()))));
  }

  void Object(size_t members) override {
    Dict entries;
    absl::flat_hash_map<std::string_view, size_t> places(members);
    for (size_t i = stack_.size() - (2 * members); i < stack_.size(); i += 2) {
      const auto [place, is_new] = places.emplace(stack_[i].text(), entries.size());
      if (is_new) entries.emplace_back(std::move(stack_[i]), Value());
      entries[place->second].second = std::move(stack_[i + 1]);
    }
    Close(2 * members, Value::Of(std::move(entries)));
  }

  const Value& result() const { return stack_.front(); }

 private:
  void Close(size_t used, Value container) {
    stack_.resize(stack_.size() - used);
    stack_.push_back(std::move(container));
  }

  List stack_;  // The members so far of all the open containers.
};

class Writer {
 public:
  Writer(const JsonStyle& style, size_t limit) : style_(style), limit_(limit) {}

  absl::Status CheckLength() const {
    if (text_.size() <= limit_) return absl::OkStatus();
    return vm::Invalid("the JSON has ", text_.size(), " bytes or more, but the limit is ", limit_);
  }

  absl::Status Write(const Value& value, int depth) {
    HVM_RETURN_IF_ERROR(CheckLength());
    if (value.is(Kind::kList)) return WriteList(value.items(), depth);
    if (value.is(Kind::kDict)) return WriteDict(value.entries(), depth);
    if (value.is(Kind::kString)) {
      WriteString(value.marked());
    } else if (value.is(Kind::kNone) || value.is_number()) {
      Put(Scalar(value));
    } else {
      return vm::Invalid(Describe(value.kind()), " cannot be written as JSON");
    }
    return absl::OkStatus();
  }

  MarkedText Take() { return std::move(text_); }

 private:
  void Put(std::string_view syntax) { text_.Append(syntax, Trust::kTrusted); }

  static std::string Scalar(const Value& value) {
    if (value.is(Kind::kNone)) return "null";
    if (value.is(Kind::kBool)) return value.truth() ? "true" : "false";
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
    return ToString(value);
  }

  absl::Status WriteList(const List& items, int depth) {
    Put("[");
    for (const Value& item : items) {
      if (&item != items.data()) text_.Append(style_.item_separator);
      BreakLine(depth + 1);
      HVM_RETURN_IF_ERROR(Write(item, depth + 1));
    }
    if (!items.empty()) BreakLine(depth);
    Put("]");
    return absl::OkStatus();
  }

  absl::Status WriteDict(Dict entries, int depth) {
    if (style_.sort_keys) {
      std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
        return std::pair(a.first.text(), a.first.integer()) <
               std::pair(b.first.text(), b.first.integer());
      });
    }
    Put("{");
    for (const auto& [key, item] : entries) {
      if (&key != &entries.front().first) text_.Append(style_.item_separator);
      BreakLine(depth + 1);
      WriteString(key.is(Kind::kString) ? key.marked() : Trusted(Scalar(key)));
      text_.Append(style_.key_separator);
      HVM_RETURN_IF_ERROR(Write(item, depth + 1));
    }
    if (!entries.empty()) BreakLine(depth);
    Put("}");
    return absl::OkStatus();
  }

  void WriteString(const MarkedText& text) {
    Put("\"");
    text.ForEachRun(text.view(), [&](std::string_view run, Trust trust) {
      for (std::string_view character : Characters(run)) {
        if (text_.size() > limit_) return;
        text_.Append(Escaped(character), trust);
      }
    });
    Put("\"");
  }

  std::string Escaped(std::string_view character) const {
    constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
    constexpr std::string_view kEscapes = "\"\\bfnrt";
    if (const size_t escape = kEscaped.find(character); escape != kEscaped.npos) {
      return {'\\', kEscapes[escape]};
    }
    const char32_t code = CodePoint(character);
    if (code >= ' ' && (code <= '~' || !style_.ensure_ascii)) return std::string(character);
    const auto unit = [](uint32_t number) { return std::string("\\u").append(Hex(number, 4)); };
    if (code <= 0xFFFF) return unit(code);
    return unit(0xD800 + ((code - 0x10000) / 0x400)) + unit(0xDC00 + (code % 0x400));
  }

  void BreakLine(int depth) {
    if (!style_.indent) return;
    Put("\n");
    for (int i = 0; i < depth && text_.size() <= limit_; ++i) text_.Append(*style_.indent);
  }

  const JsonStyle& style_;
  size_t limit_;
  MarkedText text_;
};

}  // namespace

absl::StatusOr<Value> ParseJson(std::string_view text, std::string_view what) {
  ValueBuilder builder;
  HVM_RETURN_IF_ERROR(ReadJsonEvents(text, what, {.depth = kMaxValueDepth}, builder));
  return builder.result();
}

absl::StatusOr<MarkedText> WriteJson(const Value& value, const JsonStyle& style, size_t limit) {
  Writer writer(style, limit);
  HVM_RETURN_IF_ERROR(writer.Write(value, 0));
  HVM_RETURN_IF_ERROR(writer.CheckLength());
  return writer.Take();
}

}  // namespace hvm::text
