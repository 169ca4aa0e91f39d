#include "tools/server/reply/literal_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "schema/base/json.h"
#include "tools/server/json.h"

namespace hvm::server {
namespace {

constexpr size_t kMaxLiteralDepth = 64;

bool IsJsonText(std::string_view text) { return ParseJsonText(text, "").ok(); }

// A number may be too large for a double, so only two digits in a row are looked at.
bool IsJsonWord(std::string_view word) {
  std::string shortened;
  int digits = 0;
  for (const char c : word) {
    digits = absl::ascii_isdigit(c) ? digits + 1 : 0;
    if (digits <= 2) shortened += c;
  }
  return IsJsonText(shortened);
}

// Whether `digits` hexadecimal digits follow the two characters that begin an escape.
Match HasHexDigits(std::string_view escape, size_t digits) {
  const std::string_view found = escape.substr(2, digits);
  if (!std::ranges::all_of(found, absl::ascii_isxdigit)) return Match::kNo;
  return found.size() == digits ? Match::kYes : Match::kNotYet;
}

// Takes a \uXXXX, or two that are a surrogate pair. Half of a pair is no character.
Match TakeCodePoint(Scanner& in, std::string& json) {
  constexpr size_t kSize = 6;
  const auto is_whole = [&](size_t size) {
    return IsJsonText("\"" + std::string(in.rest().substr(0, size)) + "\"");
  };
  if (is_whole(kSize)) {
    json += in.Skip(kSize);
    return Match::kYes;
  }
  const std::string_view after = in.rest().substr(kSize);
  Match second = StartsWith(after, "\\u");
  if (second == Match::kYes) second = HasHexDigits(after, 4);
  if (second == Match::kNotYet) return second;
  const bool is_pair = second == Match::kYes && is_whole(2 * kSize);
  const std::string_view escape = in.Skip(is_pair ? 2 * kSize : kSize);
  json += is_pair ? escape : "\\ufffd";
  return Match::kYes;
}

// As in Python, a backslash that begins no escape stands for itself.
Match TakeEscape(Scanner& in, std::string& json) {
  if (in.rest().size() < 2) return Match::kNotYet;
  const char kind = in.rest()[1];
  const Match hex =
      kind == 'u' || kind == 'x' ? HasHexDigits(in.rest(), kind == 'u' ? 4 : 2) : Match::kNo;
  if (hex == Match::kNotYet) return hex;
  if (hex == Match::kYes && kind == 'u') return TakeCodePoint(in, json);
  if (hex == Match::kYes) {
    json.append("\\u00").append(in.Skip(4).substr(2));
  } else if (kind == '\'') {
    json += in.Skip(2).substr(1);
  } else if (std::string_view("\"\\/bfnrt").find(kind) != std::string_view::npos) {
    json += in.Skip(2);
  } else {
    json += Escaped(in.Skip(1));
  }
  return Match::kYes;
}

}  // namespace

Match LiteralReader::Read(Scanner& in, std::string& json) {
  Match match = Match::kYes;
  while (match == Match::kYes && !is_done()) match = Step(in, json);
  return match;
}

Match LiteralReader::Step(Scanner& in, std::string& json) {
  if (!quote_.empty()) return TakeString(in, json);
  const std::string_view space = in.Skip(CountWhiteSpace(in.rest()));
  if (!closers_.empty()) held_ += space;
  if (in.rest().empty()) return Match::kNotYet;

  const char c = in.rest().front();
  const bool awaits_value = next_ == Next::kColon || (next_ == Next::kValue && is_in_object());
  if (!closers_.empty() && c == closers_.back() && !awaits_value) {
    std::erase(held_, ',');
    Write(is_in_object() ? "}" : "]", Next::kComma, json);
    closers_.pop_back();
  } else if (next_ == Next::kComma) {
    if (c != ',') return Match::kNo;
    held_ += c;
    next_ = is_in_object() ? Next::kKey : Next::kValue;
  } else if (next_ == Next::kColon) {
    if (c != ':' && c != '=') return Match::kNo;
    Write(":", Next::kValue, json);
  } else {
    return TakeItem(in, json);
  }
  in.Skip(1);
  return Match::kYes;
}

// Round brackets are a tuple, but for those of the arguments.
bool LiteralReader::is_in_object() const {
  return closers_.ends_with('}') || (is_arguments_ && closers_.size() == 1);
}

Match LiteralReader::TakeItem(Scanner& in, std::string& json) {
  const size_t bracket = std::string_view("{([").find(in.rest().front());
  if (is_arguments_ && closers_.empty() && bracket > 1) return Match::kNo;
  if (bracket != std::string_view::npos) {
    if (next_ == Next::kKey || depth() == kMaxLiteralDepth) return Match::kNo;
    closers_ += "})]"[bracket];
    in.Skip(1);
    Write(is_in_object() ? "{" : "[", is_in_object() ? Next::kKey : Next::kValue, json);
    return Match::kYes;
  }
  for (const std::string_view quote : {std::string_view("\""), {"'"}, raw_quote_}) {
    const Match match = quote.empty() ? Match::kNo : in.Peek(quote);
    if (match == Match::kNo) continue;
    if (match == Match::kYes) {
      quote_ = quote;
      in.Skip(quote.size());
      Write("\"", next_ == Next::kKey ? Next::kColon : Next::kComma, json);
    }
    return match;
  }
  return TakeWord(in, json);
}

Match LiteralReader::TakeWord(Scanner& in, std::string& json) {
  const bool is_key = next_ == Next::kKey;
  const size_t size = in.rest().find_first_of(is_key ? "\r\n,:=()[]{}\"<" : " \t\r\n,:=()[]{}\"<");
  if (size == std::string_view::npos) return Match::kNotYet;
  std::string word(in.rest().substr(0, size));
  if (is_key && size > 0) word = Dump(Json(std::string(absl::StripAsciiWhitespace(word))));
  if (word == "True" || word == "False") absl::AsciiStrToLower(&word);
  if (word == "None") word = "null";
  if (!(is_key ? IsJsonText : IsJsonWord)(word) || word.starts_with("\uFEFF")) return Match::kNo;
  in.Skip(size);
  Write(word, is_key ? Next::kColon : Next::kComma, json);
  return Match::kYes;
}

Match LiteralReader::TakeString(Scanner& in, std::string& json) {
  const std::string_view rest = in.rest();
  const size_t size = quote_ == raw_quote_ ? FindMarker(rest, quote_)
                                           : rest.find_first_of(std::string(quote_) + '\\');
  json += Escaped(in.Skip(size));
  const Match end = in.Peek(quote_);
  if (end == Match::kNo) return TakeEscape(in, json);
  if (end == Match::kYes) {
    in.Skip(std::exchange(quote_, {}).size());
    json += '"';
  }
  return end;
}

void LiteralReader::Write(std::string_view piece, Next next, std::string& json) {
  json.append(std::exchange(held_, {})).append(piece);
  next_ = next;
}

std::string Escaped(std::string_view text) {
  const std::string quoted = Dump(Json(std::string(text)));
  return quoted.substr(1, quoted.size() - 2);
}

std::string WholePart(std::string_view start) {
  std::string closers;
  size_t cut = 0;  // The last place that closing brackets may follow.
  bool is_value = false;
  for (size_t i = 0; i < start.size(); ++i) {
    const char c = start[i];
    bool ends_item = true;
    if (c == '"') {
      for (++i; i < start.size() && start[i] != '"'; ++i) i += start[i] == '\\' ? 1 : 0;
      ends_item = is_value && i < start.size();
    } else if (c == '{' || c == '[') {
      closers.insert(0, c == '{' ? "}" : "]");
      is_value = c == '[';
    } else if (c == '}' || c == ']') {
      closers.erase(0, 1);
    } else if (c == ',' || c == ':') {
      is_value = c == ':' || closers.starts_with(']');
      ends_item = false;
    } else {
      ends_item = !absl::ascii_isspace(c);
    }
    if (ends_item) cut = i + 1;
  }
  return std::string(start.substr(0, cut)) + closers;
}

}  // namespace hvm::server
