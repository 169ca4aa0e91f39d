#include "vm/text/json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "schema/base/json_extent.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::text {
namespace {

// Receives nlohmann's parsing events. Its own documents sort their keys, or take quadratic time
// over a vocabulary if they keep them in order.
class Builder {
 public:
  bool null() { return Add(Value::None()); }
  bool boolean(bool truth) { return Add(Value::Bool(truth)); }
  bool number_integer(int64_t integer) { return Add(Value::Integer(integer)); }
  bool number_unsigned(uint64_t integer) {
    if (integer <= INT64_MAX) return number_integer(static_cast<int64_t>(integer));
    return number_float(static_cast<double>(integer), std::to_string(integer));
  }
  bool number_float(double number, const std::string& spelling) {
    const bool integral = spelling.find_first_not_of("-0123456789") == spelling.npos;
    return Add(Value::Float(number, integral ? spelling : ""));
  }
  bool string(const std::string& text) { return Add(Value::String(text)); }
  bool key(const std::string& text) { return string(text); }
  bool binary(const nlohmann::json::binary_t&) { return false; }
  bool start_object(size_t) { return Open(); }
  bool start_array(size_t) { return Open(); }

  bool end_array() {
    const auto first = stack_.begin() + starts_.back();
    return Close(Value::Of(List(std::move_iterator(first), std::move_iterator(stack_.end()))));
  }

  bool end_object() {
    Dict entries;
    absl::flat_hash_map<std::string_view, size_t> places((stack_.size() - starts_.back()) / 2);
    for (size_t i = starts_.back(); i < stack_.size(); i += 2) {
      const auto [place, is_new] = places.emplace(stack_[i].text(), entries.size());
      if (is_new) entries.emplace_back(std::move(stack_[i]), Value());
      entries[place->second].second = std::move(stack_[i + 1]);
    }
    return Close(Value::Of(std::move(entries)));
  }

  bool parse_error(size_t, const std::string&, const std::exception& error) {
    const std::string_view message = error.what();  // "[json.exception...] parse error at ..."
    std::string bytes(message.substr(message.find(' ') + 1, 200));
    error_ = TakeCharacters(bytes, /*last=*/true);
    return false;
  }

  absl::StatusOr<Value> Result() const {
    if (!error_.empty()) return vm::Invalid("not valid JSON: ", error_);
    return stack_.front();
  }

 private:
  bool Add(Value value) {
    stack_.push_back(std::move(value));
    return true;
  }

  bool Open() {
    starts_.push_back(stack_.size());
    return true;
  }

  bool Close(Value container) {
    stack_.resize(starts_.back());
    starts_.pop_back();
    return Add(std::move(container));
  }

  List stack_;                  // The members so far of all the open containers.
  std::vector<size_t> starts_;  // Where those of each begin.
  std::string error_;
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
      WriteString(value.text());
    } else if (value.is(Kind::kNone) || value.is_number()) {
      text_ += Scalar(value);
    } else {
      return vm::Invalid(Describe(value.kind()), " cannot be written as JSON");
    }
    return absl::OkStatus();
  }

  std::string Take() { return std::move(text_); }

 private:
  static std::string Scalar(const Value& value) {
    if (value.is(Kind::kNone)) return "null";
    if (value.is(Kind::kBool)) return value.truth() ? "true" : "false";
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
    return ToString(value);
  }

  absl::Status WriteList(const List& items, int depth) {
    text_ += '[';
    for (const Value& item : items) {
      if (&item != items.data()) text_ += style_.item_separator;
      BreakLine(depth + 1);
      HVM_RETURN_IF_ERROR(Write(item, depth + 1));
    }
    if (!items.empty()) BreakLine(depth);
    text_ += ']';
    return absl::OkStatus();
  }

  absl::Status WriteDict(Dict entries, int depth) {
    if (style_.sort_keys) {
      std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
        return std::pair(a.first.text(), a.first.integer()) <
               std::pair(b.first.text(), b.first.integer());
      });
    }
    text_ += '{';
    for (const auto& [key, item] : entries) {
      if (&key != &entries.front().first) text_ += style_.item_separator;
      BreakLine(depth + 1);
      WriteString(key.is(Kind::kString) ? ToString(key) : Scalar(key));
      text_ += style_.key_separator;
      HVM_RETURN_IF_ERROR(Write(item, depth + 1));
    }
    if (!entries.empty()) BreakLine(depth);
    text_ += '}';
    return absl::OkStatus();
  }

  void WriteString(std::string_view text) {
    constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
    constexpr std::string_view kEscapes = "\"\\bfnrt";
    text_ += '"';
    for (std::string_view character : Characters(text)) {
      if (text_.size() > limit_) break;
      const char32_t code = CodePoint(character);
      if (const size_t escape = kEscaped.find(character); escape != kEscaped.npos) {
        text_.append("\\") += kEscapes[escape];
      } else if (code >= ' ' && (code <= '~' || !style_.ensure_ascii)) {
        text_ += character;
      } else if (code <= 0xFFFF) {
        text_.append("\\u") += Hex(code, 4);
      } else {
        text_.append("\\u") += Hex(0xD800 + (code - 0x10000) / 0x400, 4);
        text_.append("\\u") += Hex(0xDC00 + code % 0x400, 4);
      }
    }
    text_ += '"';
  }

  void BreakLine(int depth) {
    if (!style_.indent) return;
    text_ += '\n';
    for (int i = 0; i < depth && text_.size() <= limit_; ++i) text_ += *style_.indent;
  }

  const JsonStyle& style_;
  size_t limit_;
  std::string text_;
};

}  // namespace

absl::StatusOr<Value> ParseJson(std::string_view text) {
  if (const std::optional<std::string> excess = FindExcess(text, {.depth = kMaxValueDepth})) {
    return vm::Invalid("it ", *excess);
  }
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.Result();
}

absl::StatusOr<std::string> WriteJson(const Value& value, const JsonStyle& style, size_t limit) {
  Writer writer(style, limit);
  HVM_RETURN_IF_ERROR(writer.Write(value, 0));
  HVM_RETURN_IF_ERROR(writer.CheckLength());
  return writer.Take();
}

}  // namespace hvm::text
