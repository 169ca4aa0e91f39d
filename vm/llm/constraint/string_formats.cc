#include "vm/llm/constraint/string_formats.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

std::string Uuid(const std::string& version, const std::string& variant) {
  const std::string hex = "[0-9a-fA-F]";
  return hex + "{8}-" + hex + "{4}-" + version + hex + "{3}-" + variant + hex + "{3}-" + hex +
         "{12}";
}

// XGrammar's own would allow February 31, an address with no domain, and an octet such as 007.
std::vector<StringFormat> AllStringFormats() {
  const std::string date =
      R"((?:[1-9]\d{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|)"
      R"((?:0[13578]|1[02])-31)|)"
      R"((?:[1-9]\d(?:0[48]|[2468][048]|[13579][26])|(?:[2468][048]|[13579][26])00)-02-29))";
  const std::string clock = R"((?:[01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(?:\.\d{1,9})?(?:Z|[+-])" + clock + ")";
  const auto units = [](const std::string& a, const std::string& b, const std::string& c) {
    const std::string n = R"(\d{1,6})";
    const std::string from_b = n + b + "(?:" + n + c + ")?";
    return "(?:" + n + a + "(?:" + from_b + ")?|" + from_b + "|" + n + c + ")";
  };
  const std::string hours = "T" + units("H", "M", "S");
  const std::string duration =
      R"(P(?:\d{1,6}W|)" + units("Y", "M", "D") + "(?:" + hours + ")?|" + hours + ")";
  const std::string octet = R"((?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[a-zA-Z0-9]+(?:-+[a-zA-Z0-9]+)*";
  const std::string short_label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,22}[a-zA-Z0-9])?";
  const std::string host = label + R"((?:\.)" + label + ")*";
  const std::string short_host = short_label + R"((?:\.)" + short_label + "){0,4}";
  const std::string email = R"([\w+-]+(?:\.[\w+-]+)*@)" + host + R"(\.[a-zA-Z]{2,})";
  const std::string short_email =
      R"([\w+-]{1,20}(?:\.[\w+-]{1,20})?@)" + short_label + R"((?:\.[a-zA-Z]{2,12}){1,2})";
  // pydantic gives its URLs a `maxLength` of 2,083, for which only plain classes are quick.
  const std::string site = "[a-z]{2,10}://[a-zA-Z0-9][a-zA-Z0-9.-]{0,99}";
  const std::string port = R"(:[1-5]?\d{1,4})";
  const std::string path = R"(/[\w.~!$&'()*+,;=:@/?#%-]*)";
  const std::string url = site + "|" + site + port + "|" + site + path + "|" + site + port + path;
  const std::string variant = "[89abAB]";
  return {{"date", date},
          {"time", time},
          {"date-time", date + "T" + time},
          {"duration", duration},
          {"email", email, short_email},
          {"idn-email", email, short_email},
          {"hostname", host, short_host},
          {"idn-hostname", host, short_host},
          {"ipv4", "(?:" + octet + R"(\.){3})" + octet},
          {"ipv6", "", "", true},
          {"uri", url, "", true},
          {"iri", url},
          {"uri-reference", "", "", true},
          {"iri-reference"},
          {"uri-template", "", "", true},
          {"json-pointer", "", "", true},
          {"relative-json-pointer", "", "", true},
          {"regex"},
          {"uuid", Uuid("[0-9a-fA-F]", "[0-9a-fA-F]")},
          // These are pydantic's.
          {"uuid1", Uuid("1", variant)},
          {"uuid3", Uuid("3", variant)},
          {"uuid4", Uuid("4", variant)},
          {"uuid5", Uuid("5", variant)},
          {"uuid7", Uuid("7", variant)}};
}

}  // namespace

const StringFormat* FindFormat(std::string_view name) {
  static const auto& formats = *new std::vector(AllStringFormats());
  const auto found = std::ranges::find(formats, name, &StringFormat::name);
  return found == formats.end() ? nullptr : &*found;
}

const StringFormat* FormatWithin(std::string_view pattern) {
  // zod's versions order a class's ranges differently.
  const std::string spelling = text::Replace(pattern, "A-Za-z", "a-zA-Z");
  if (spelling == R"(^(?!\.)(?!.*\.\.)([a-zA-Z0-9_'+\-\.]*)[a-zA-Z0-9_+-]@)"
                  R"(([a-zA-Z0-9][a-zA-Z0-9\-]*\.)+[a-zA-Z]{2,}$)") {
    return FindFormat("email");
  }
  if (spelling == R"(^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?)"
                  R"((T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$)") {
    return FindFormat("duration");
  }
  return nullptr;
}

}  // namespace hvm::vm::llm
