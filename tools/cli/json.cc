#include "tools/cli/json.h"

#include <boost/json/serialize.hpp>
#include <cmath>
#include <utility>

#include "vm/text/unicode.h"
#include "vm/text/value.h"

namespace hvm::cli {
namespace {

// `margin` begins each line at the value's depth, and is empty for a text of one line.
void WriteValue(const Json& json, const std::string& margin, std::string& out) {
  const std::string inner = margin.empty() ? "" : margin + "  ";
  const char* comma = "";
  const auto begin_member = [&] { out.append(std::exchange(comma, ",")) += inner; };
  if (const JsonArray* items = json.if_array(); items != nullptr && !items->empty()) {
    out += '[';
    for (const Json& item : *items) {
      begin_member();
      WriteValue(item, inner, out);
    }
    out.append(margin) += ']';
  } else if (const JsonObject* members = json.if_object();
             members != nullptr && !members->empty()) {
    out += '{';
    for (const auto& [key, value] : *members) {
      begin_member();
      out.append(boost::json::serialize(key)) += margin.empty() ? ":" : ": ";
      WriteValue(value, inner, out);
    }
    out.append(margin) += '}';
  } else if (const double* number = json.if_double()) {
    out += std::isfinite(*number) ? text::Repr(text::Value::Float(*number)) : "null";
  } else {
    out += boost::json::serialize(json);
  }
}

std::string WithMargin(const Json& json, const std::string& margin) {
  std::string out;
  WriteValue(json, margin, out);
  return AsUtf8(out);
}

}  // namespace

std::string AsUtf8(std::string_view bytes) {
  std::string rest(bytes);
  return text::TakeCharacters(rest, /*last=*/true);
}

std::string Indented(const Json& json) { return WithMargin(json, "\n"); }
std::string OneLine(const Json& json) { return WithMargin(json, ""); }

}  // namespace hvm::cli
