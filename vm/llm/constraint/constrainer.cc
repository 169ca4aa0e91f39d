#include "vm/llm/constraint/constrainer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "schema/base/status.h"
#include "schema/step.h"
#include "vm/device/cpu/host_limits.h"
#include "vm/errors.h"

namespace hvm::vm::llm {
namespace {

constexpr int kMostThreadsPerGrammar = 8;
// A submission waits this long for a new grammar, so as to give its errors. Those of a slower one
// come through the generation.
constexpr std::chrono::seconds kCompilePatience{1};
// In tokens: a marker that is spelled a byte at a time, and white space.
constexpr size_t kLongestPromptEnd = 320;

std::vector<std::string> BytesOfTokens(const Language& language) {
  std::vector<std::string> tokens(language.description.vocabulary);
  for (int32_t id = 0; id < std::ssize(tokens); ++id) tokens[id] = language.tokenizer->Bytes(id);
  return tokens;
}

// The reasoning that the answer may have after this prompt, as ToStructuralTag takes it.
Constraint::Reasoning ReasoningAfter(const Request& request, const Constraint& constraint,
                                     const Language& language) {
  using Reasoning = Constraint::Reasoning;
  const bool thinks = request.is_chat && language.knows_think;
  Reasoning reasoning =
      constraint.reasoning.value_or(thinks ? Reasoning{"<think>", "</think>"} : Reasoning());
  if (reasoning.begin.empty() || reasoning.end.empty()) return reasoning;
  const size_t count = std::min(request.prompt.size(), kLongestPromptEnd);
  const std::string tail = language.tokenizer->Decode(std::span(request.prompt).last(count),
                                                      {.skip_special_tokens = false});
  const auto ends_with = [&](const std::string& marker) {
    return absl::EndsWith(absl::StripTrailingAsciiWhitespace(tail),
                          absl::StripTrailingAsciiWhitespace(marker));
  };
  if (ends_with(reasoning.end)) return {};
  if (ends_with(reasoning.begin)) reasoning.begin.clear();
  return reasoning;
}

}  // namespace

struct Constrainer::Shared {
  Shared(const std::vector<std::string>& tokens, const text::Tokenizer& tokenizer)
      : engine(tokens), utf8(tokens), ordinary(schema::decoder::MaskWords(std::ssize(tokens))) {
    for (int32_t id = 0; id < std::ssize(tokens); ++id) {
      SetToken(ordinary, id, !tokens[id].empty() && !tokenizer.IsSpecial(id));
    }
  }

  GrammarEngine engine;
  Utf8Filter utf8;
  std::vector<int32_t> ordinary;
  MaskWorkers workers{std::clamp(cpu::AvailableCores() / 2, 1, kMostThreadsPerGrammar)};
};

Constrainer::Constrainer(const Language& language, Matcher::Clock::duration patience)
    : language_(language), patience_(patience) {}

Constrainer::~Constrainer() = default;

Constrainer::Shared& Constrainer::shared() {
  const std::scoped_lock lock(mutex_);
  if (!shared_) shared_ = std::make_unique<Shared>(BytesOfTokens(language_), *language_.tokenizer);
  return *shared_;
}

absl::StatusOr<std::shared_ptr<Matcher>> Constrainer::NewMatcher(Request& request) {
  HVM_RETURN_IF_ERROR(language_.tokenizer.status());
  if (!request.answer.empty()) return Invalid("the request has an `answer`, which is not sampled");
  if (request.ignores_end) return Invalid("the request ignores end tokens, and could not end");
  if (request.stop_tokens.empty()) return Invalid("the model has no end token; give `stop_tokens`");
  Constraint constraint = request.constraint.value_or(Constraint());
  constraint.reasoning = ReasoningAfter(request, constraint, language_);
  HVM_ASSIGN_OR_RETURN(const StructuralTag tag, ToStructuralTag(constraint));
  HVM_ASSIGN_OR_RETURN(GrammarEngine::Opened opened, shared().engine.NewParser(tag));

  const std::vector<int32_t> spelled = language_.tokenizer->SpecialTokensIn(tag.own_text);
  request.kept_tokens.insert(request.kept_tokens.end(), spelled.begin(), spelled.end());
  Matcher::Tokens tokens = {shared().utf8, shared().ordinary, request.stop_tokens};
  for (const int32_t id : request.kept_tokens) {
    if (id < language_.description.vocabulary) SetToken(tokens.ordinary, id, true);
  }
  for (const int32_t id : tokens.ends) SetToken(tokens.ordinary, id, false);
  auto matcher = std::make_shared<Matcher>(std::move(opened.parser), std::move(tokens),
                                           shared().workers, patience_);
  matcher->Advance(std::nullopt);
  if (matcher->Await(opened.cached_at + kCompilePatience)) HVM_RETURN_IF_ERROR(matcher->status());
  return matcher;
}

}  // namespace hvm::vm::llm
