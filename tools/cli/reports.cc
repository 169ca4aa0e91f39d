#include "tools/cli/reports.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "tools/cli/json.h"
#include "tools/cli/printable.h"
#include "tools/cli/watch/comparison.h"

namespace hvm::cli {
namespace {

JsonObject CheckJson(const OutputCheck& check) {
  return {{"name", check.name},
          {"relative_l2", check.difference.relative_l2},
          {"max_error", check.difference.largest},
          {"passed", check.passed}};
}

}  // namespace

std::string ToText(const OutputCheck& check) {
  return absl::StrFormat("%s: relative L2 error %.2e, max error %.2e: %s", Printable(check.name),
                         check.difference.relative_l2, check.difference.largest,
                         check.passed ? "ok" : "FAILED");
}

std::string ToJson(const Timing& timing) {
  return Indented(JsonObject{{"device", timing.device},
                             {"runs", timing.runs},
                             {"median_ms", timing.median_ms},
                             {"p99_ms", timing.p99_ms},
                             {"min_ms", timing.min_ms},
                             {"load_ms", timing.load_ms},
                             {"first_run_ms", timing.first_run_ms},
                             {"upload_ms", OrNull(timing.upload_ms)},
                             {"download_ms", OrNull(timing.download_ms)}});
}

std::string ToJson(const DecodingSpeed& speed) {
  return Indented(JsonObject{{"device", speed.device},
                             {"runs", speed.runs},
                             {"decode_tokens_per_s", OrNull(speed.tokens_per_s)},
                             {"first_token_ms", speed.first_token_ms},
                             {"load_ms", speed.load_ms},
                             {"first_run_ms", speed.first_run_ms}});
}

std::string ToJson(const Perplexity& result) {
  return Indented(JsonObject{
      {"device", result.device}, {"tokens", result.tokens}, {"perplexity", result.perplexity}});
}

std::string ToJson(const Answer& answer) {
  constexpr std::array kFinishes = {"",       "end_token", "stop_string",
                                    "length", "cancelled", "failed"};
  JsonObject json = {{"prompt_tokens", List(answer.prompt)},
                     {"tokens", List(answer.tokens, [](const Token& token) { return token.id; })},
                     {"text", answer.text},
                     {"finish", kFinishes.at(answer.finish)},
                     {"log_probabilities", List(answer.tokens, [](const Token& token) {
                        return token.log_probability;
                      })}};
  JsonArray logits;
  for (const Token& token : answer.tokens) {
    if (!token.logits.empty()) logits.push_back(List(token.logits));
  }
  if (!logits.empty()) json["logits"] = std::move(logits);
  return OneLine(json);
}

std::string ToJson(const std::string& name, const std::vector<float>& values) {
  return OneLine(JsonObject{{name, List(values)}});
}

std::string ToJson(const std::vector<OutputCheck>& checks) {
  return Indented(JsonObject{{"passed", std::ranges::all_of(checks, &OutputCheck::passed)},
                             {"outputs", List(checks, CheckJson)}});
}

std::string ToJson(const std::vector<OutputCheck>& checks, const Comparison& comparison,
                   const Catalog& catalog, double tolerance) {
  const auto value_json = [&](const std::optional<ComparedValue>& value) -> Json {
    if (!value) return nullptr;
    return JsonObject{{"name", value->name},
                      {"step", value->run},
                      {"launch", value->launch},
                      {"nodes", List(catalog.launches()[value->launch].nodes)},
                      {"other_launch", value->other_launch},
                      {"relative_l2", value->difference.relative_l2},
                      {"max_error", value->difference.largest}};
  };
  return Indented(JsonObject{
      {"passed", !comparison.parting && std::ranges::all_of(checks, &OutputCheck::passed)},
      {"outputs", List(checks, CheckJson)},
      {"tolerance", tolerance},
      {"compared", comparison.compared},
      {"unmatched", comparison.stored - comparison.compared},
      {"parting", value_json(comparison.parting)}});
}

}  // namespace hvm::cli
