#include "tools/server/openai/log_probabilities.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "tools/server/json.h"

namespace hvm::server {
namespace {

// JSON has no infinity, and this is what OpenAI gives in its place.
double Finite(float log_probability) { return std::max(log_probability, -9999.0F); }

struct Spelling {
  std::string text;
  std::string bytes;
};

// A token that is only part of a character is written as OpenAI does, as in `bytes:\xe2\x82`. One
// that has no bytes, as when the vocabulary is padded, must still differ from the others.
Spelling Spell(const ServedModel& model, int32_t token) {
  const std::string bytes = model.has_tokenizer ? model.generator->TokenBytes(token) : "";
  if (bytes.empty()) return {absl::StrCat("token_id:", token), ""};
  if (IsUtf8(bytes)) return {bytes, bytes};
  std::string text = "bytes:";
  for (const uint8_t byte : bytes) absl::StrAppendFormat(&text, "\\x%02x", byte);
  return {text, bytes};
}

JsonObject ChatEntry(const Spelling& spelling, float log_probability) {
  JsonArray bytes;
  for (const uint8_t byte : spelling.bytes) bytes.push_back(byte);
  return {{"token", spelling.text}, {"logprob", Finite(log_probability)}, {"bytes", bytes}};
}

}  // namespace

void LogProbabilities::Add(const Token& token) {
  style_.is_chat ? AddToChat(token) : AddToText(token);
}

size_t LogProbabilities::held_bytes() const {
  return tokens_.size() + values_.size() + alternatives_.size() + offsets_.size();
}

std::string LogProbabilities::Take() {
  if (!style_.gives_log_probabilities || (style_.streams && tokens_.empty())) return "null";
  const std::string tokens = std::exchange(tokens_, {});
  if (style_.is_chat) return absl::StrCat(R"({"content":[)", tokens, R"(],"refusal":null})");
  return absl::StrCat(R"({"tokens":[)", tokens, R"(],"token_logprobs":[)",
                      std::exchange(values_, {}), R"(],"top_logprobs":[)",
                      std::exchange(alternatives_, {}), R"(],"text_offset":[)",
                      std::exchange(offsets_, {}), "]}");
}

void LogProbabilities::AddToChat(const Token& token) {
  JsonArray alternatives;
  for (size_t i = 0; i < token.alternatives.size(); ++i) {
    alternatives.push_back(ChatEntry(Spell(*style_.model, token.alternatives[i]),
                                     token.alternative_log_probabilities[i]));
  }
  JsonObject entry = ChatEntry(Spell(*style_.model, token.id), token.log_probability);
  entry["top_logprobs"] = std::move(alternatives);
  AppendItem(tokens_, Dump(std::move(entry)));
}

void LogProbabilities::AddToText(const Token& token) {
  const std::string own = Spell(*style_.model, token.id).text;
  JsonObject alternatives;
  for (size_t i = 0; i < token.alternatives.size(); ++i) {
    alternatives.emplace(Spell(*style_.model, token.alternatives[i]).text,
                         Finite(token.alternative_log_probabilities[i]));
  }
  alternatives.emplace(own, Finite(token.log_probability));
  AppendItem(tokens_, Dump(Json(own)));
  const bool is_first = std::isnan(token.log_probability);  // Of an echoed prompt.
  AppendItem(values_, is_first ? "null" : Dump(Finite(token.log_probability)));
  AppendItem(alternatives_, is_first ? "null" : Dump(std::move(alternatives)));
  AppendItem(offsets_, std::to_string(characters_));
  characters_ += std::ranges::count_if(token.text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace hvm::server
