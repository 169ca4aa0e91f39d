#include "schema/base/json_events.h"

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <string>

#include "absl/strings/charconv.h"
#include "absl/strings/str_cat.h"

namespace hvm {
namespace {

// Boost's own handler cannot stop at a size, and its doubles may be off in the last digit.
class Handler {
 public:
  using Error = boost::system::error_code;
  using Text = boost::json::string_view;

  Handler(const JsonLimits& limits, JsonEvents& events) : limits_(limits), events_(events) {}

  // Why the handler stopped the parser, if it did.
  const std::string& objection() const { return objection_; }

  // NOLINTBEGIN(readability-identifier-naming)
  static constexpr size_t max_object_size = boost::json::object::max_size();
  static constexpr size_t max_array_size = boost::json::array::max_size();
  static constexpr size_t max_key_size = boost::json::string::max_size();
  static constexpr size_t max_string_size = boost::json::string::max_size();

  bool on_document_begin(Error&) { return true; }
  bool on_document_end(Error&) { return true; }
  bool on_object_begin(Error& e) { return CountPart(e) && CountValue(e); }
  bool on_object_end(size_t size, Error&) { return events_.Object(size), true; }
  bool on_array_begin(Error& e) { return CountPart(e) && CountValue(e); }
  bool on_array_end(size_t size, Error&) { return events_.Array(size), true; }
  bool on_key_part(Text part, size_t, Error&) { return spelling_.append(part), true; }
  bool on_key(Text end, size_t, Error& e) {
    return events_.Key(spelling_.append(end)), CountPart(e);
  }
  bool on_string_part(Text part, size_t, Error&) { return spelling_.append(part), true; }
  bool on_string(Text end, size_t, Error& e) {
    return events_.String(spelling_.append(end)), CountPart(e) && CountValue(e);
  }
  bool on_number_part(Text part, Error&) { return spelling_.append(part), true; }
  bool on_int64(int64_t n, Text, Error& e) { return events_.Integer(n), CountValue(e); }
  bool on_uint64(uint64_t n, Text, Error& e) { return events_.Unsigned(n), CountValue(e); }
  bool on_double(double, Text end, Error& e) {
    spelling_.append(end);
    double number = 0;
    const absl::from_chars_result read =
        absl::from_chars(spelling_.data(), spelling_.data() + spelling_.size(), number);
    if (read.ec == std::errc::result_out_of_range && std::abs(number) > 1) {
      return Stop(e, "has a JSON number that is too large for a double");
    }
    return events_.Number(number, spelling_), CountValue(e);
  }
  bool on_bool(bool truth, Error& e) { return events_.Bool(truth), CountValue(e); }
  bool on_null(Error& e) { return events_.Null(), CountValue(e); }
  bool on_comment_part(Text, Error&) { return true; }
  bool on_comment(Text, Error&) { return true; }
  // NOLINTEND(readability-identifier-naming)

 private:
  bool CountPart(Error& error) {
    spelling_.clear();
    return ++parts_ <= limits_.parts ||
           Stop(error,
                absl::StrCat("has more than ", limits_.parts, " JSON strings, lists and objects"));
  }

  bool CountValue(Error& error) {
    spelling_.clear();
    return ++values_ <= limits_.members ||
           Stop(error, absl::StrCat("has more than ", limits_.members, " JSON values"));
  }

  bool Stop(Error& error, std::string objection) {
    objection_ = std::move(objection);
    error = boost::json::error::input_error;
    return false;
  }

  JsonLimits limits_;
  JsonEvents& events_;
  std::string spelling_;  // Of the current string or number, which may come in parts.
  size_t parts_ = 0;
  size_t values_ = 0;
  std::string objection_;
};

// Boost calls both of these a syntax error, in text that looks right.
std::string Explain(boost::system::error_code error, std::string_view text, size_t read) {
  constexpr size_t kEscape = 6;  // As in \ud83d.
  if (error != boost::json::error::syntax) return error.message();
  if (read < text.size() && static_cast<uint8_t>(text[read]) >= 0x80) {
    return "a stray character, or bytes that are not UTF-8";
  }
  const std::string_view last = text.substr(read - std::min(read, kEscape), 3);
  return last == "\\ud" || last == "\\uD" ? "half of a surrogate pair" : error.message();
}

std::string LineAndColumnAfter(std::string_view read) {
  return absl::StrCat("line ", std::ranges::count(read, '\n') + 1, ", column ",
                      read.size() - (read.rfind('\n') + 1) + 1);
}

}  // namespace

absl::Status ReadJsonEvents(std::string_view text, std::string_view what, const JsonLimits& limits,
                            JsonEvents& events) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  boost::json::parse_options options;
  options.max_depth = limits.depth;
  boost::json::basic_parser<Handler> parser(options, limits, events);
  boost::system::error_code error;
  const size_t read = parser.write_some(/*more=*/false, text.data(), text.size(), error);
  if (!error && read < text.size()) error = boost::json::error::extra_data;
  if (!error) return absl::OkStatus();

  std::string reason = parser.handler().objection();
  if (error == boost::json::error::too_deep) {
    reason = absl::StrCat("is nested too deeply: its JSON has more than ", limits.depth, " levels");
  } else if (reason.empty()) {
    reason = absl::StrCat("is not valid JSON: ", Explain(error, text, read), " at ",
                          LineAndColumnAfter(text.substr(0, read)));
  }
  return absl::InvalidArgumentError(absl::StrCat(std::string(what), " ", reason));
}

}  // namespace hvm
