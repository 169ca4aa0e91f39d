// The input's parts are the signs of a model's formats, its reply, the sizes of the pieces that the
// reply comes in, and the schema of the tools.
#include <tuple>

#include "schema/base/json.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"
#include "tools/server/reply/constraint.h"
#include "tools/server/reply/flat_schema.h"
#include "tools/server/reply/reply_parser.h"

namespace hvm::fuzz {
namespace {

using server::Part;
using server::ReplyRules;

// Without `cuts`, the text comes at once. As a generator does, this cuts only between characters.
std::vector<Part> Split(const std::shared_ptr<ReplyRules>& rules, std::string_view text,
                        std::string_view cuts) {
  server::ReplyParser parser(rules, /*is_reasoning=*/false);
  std::vector<Part> whole;
  for (size_t piece = 0; !text.empty(); ++piece) {
    size_t size = cuts.empty() ? text.size() : 1 + cuts[piece % cuts.size()] % 8U;
    while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
    for (const Part& part : parser.Push(text.substr(0, size), size >= text.size())) {
      Require(!part.text.empty() && server::IsUtf8(part.text));
      if (whole.empty() || whole.back().kind != part.kind || !part.tool.empty()) {
        whole.push_back({part.kind, "", part.tool});
      }
      whole.back().text += part.text;
      whole.back().ends_call = part.ends_call;
    }
    text.remove_prefix(std::min(size, text.size()));
  }
  return whole;
}

bool IsJson(const std::string& text) { return ParseJsonText(text, "", {.depth = 256}).ok(); }

auto ContentOf(const Part& part) {
  return std::tie(part.kind, part.text, part.tool, part.ends_call);
}

}  // namespace

bool Read(std::string_view input) try {
  const std::vector<std::string> parts = Parts(input, 4);
  const auto rules = std::make_shared<ReplyRules>();
  rules->reasoning = &server::FindReasoningFormat(parts[0]);
  rules->format = server::FindToolFormat(parts[0]);
  rules->is_constrained = parts[2].size() % 2 == 1;
  if (rules->format == nullptr || !server::IsUtf8(parts[1])) return false;
  size_t bytes_left = 1 << 20;
  for (const char* name : {"f", "fg"}) {
    server::Tool& tool = rules->tools.emplace_back(server::Tool{name, "", {parts[3], "tool"}});
    if (rules->format->notation) tool.parameters = ReadParameters(tool.arguments, bytes_left);
  }
  rules->tools.push_back({"h", "", {".*", "tool", server::Rule::Kind::kRegex}});
  if (IsJson(parts[3]) && parts[3].starts_with('{')) {
    Require(IsJson(ConstraintOf(*rules).text));
    const server::Json schema = server::ParseJson(parts[3]);
    Require(FlatSchema(server::Field(schema, "tool", parts[3]), bytes_left).starts_with('{'));
  }

  const std::vector<Part> whole = Split(rules, parts[1], "");
  Require(std::ranges::equal(whole, Split(rules, parts[1], parts[2]), {}, ContentOf, ContentOf));
  for (const Part& part : whole) {
    if (part.kind != Part::Kind::kCall) continue;
    Require(part.text.starts_with('{') && IsJson(server::WholePart(part.text)));
    Require(part.ends_call == IsJson(part.text));
  }
  return true;
} catch (const server::Refusal&) {
  return false;
}

std::string Mutate(std::string_view input, Mutator& mutator) { return mutator.Parts(input); }

}  // namespace hvm::fuzz
