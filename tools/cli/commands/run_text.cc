#include "tools/cli/commands/run_text.h"

#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/reports.h"
#include "tools/cli/session.h"

namespace hvm::cli {
namespace {

constexpr int kRunTokens = 512;

// Prints the answer as it comes, or else at the end as JSON, and returns its text.
std::string Generate(const Generator& generator, const Request& request, const RunFlags& flags) {
  Generation generation = generator.Submit(request);
  Answer answer = {.prompt = generation.prompt()};
  while (std::optional<Token> token = generation.Next()) {
    answer.text += token->text;
    if (!flags.json) {
      // A model with no tokenizer has no text, so ids are answered with ids.
      const char* separator = answer.tokens.empty() ? "" : ",";
      absl::PrintF("%s", flags.prompt_ids.empty() ? token->text
                                                  : absl::StrFormat("%s%d", separator, token->id));
      if (std::fflush(stdout) != 0) generation.Cancel();
    }
    answer.tokens.push_back(*std::move(token));
  }
  answer.finish = generation.finish();
  absl::PrintF("%s\n", flags.json ? ToJson(answer) : "");
  std::fflush(stdout);
  const int64_t generated =
      std::ssize(answer.tokens) - (request.echo == HVM_ECHO_NONE ? 0 : std::ssize(answer.prompt));
  if (answer.finish == HVM_FINISH_LENGTH && generated != flags.decoder.request.max_tokens) {
    absl::FPrintF(stderr, "Stopped after %d tokens: %s.\n", generated,
                  generated == request.max_tokens ? "--max-tokens allows more"
                                                  : "the context or the KV cache is full");
  }
  return answer.text;
}

// Each turn sends the whole conversation, of which the generator has kept all but the end.
void Converse(const Generator& generator, Request request, std::vector<Message> messages,
              const RunFlags& flags) {
  const bool is_terminal = isatty(STDIN_FILENO) != 0;
  if (is_terminal) absl::FPrintF(stderr, "Type a message and press Enter. Ctrl-D ends the chat.\n");
  while (true) {
    if (is_terminal) absl::FPrintF(stderr, "\n> ");
    std::string line;
    if (!std::getline(std::cin, line)) break;
    if (line.ends_with('\r')) line.pop_back();
    if (line.empty()) continue;
    messages.push_back({"user", std::move(line)});
    request.messages = ToJson(messages);
    messages.push_back({"assistant", Generate(generator, request, flags)});
    ++request.seed;
  }
  if (is_terminal) absl::FPrintF(stderr, "\n");
}

}  // namespace

absl::Status RunDecoder(const Model& model, const RunFlags& flags) {
  const bool has_prompt = flags.prompt || !flags.prompt_ids.empty();
  if (!has_prompt && !flags.chat && isatty(STDIN_FILENO) == 0) {
    return absl::InvalidArgumentError(
        "there is no prompt and no terminal to chat on; give --prompt, or --chat to read a message "
        "from each line of standard input");
  }
  if (!has_prompt && flags.decoder.request.echo != HVM_ECHO_NONE) {
    return absl::InvalidArgumentError("--echo needs --prompt or --prompt-ids");
  }
  GeneratorOptions options = flags.decoder.generator;
  options.max_sequences = 1;
  const Generator generator = OpenGenerator(model, options, flags.session);
  Request request = RequestOf(flags.decoder, kRunTokens);
  std::vector<Message> messages;
  if (flags.system) messages.push_back({"system", *flags.system});
  if (!has_prompt) {
    Converse(generator, request, std::move(messages), flags);
    return absl::OkStatus();
  }
  if (flags.chat) {
    messages.push_back({"user", flags.prompt.value_or("")});
    request.messages = ToJson(messages);
  } else {
    request.text = flags.prompt;
    request.tokens = flags.prompt_ids;
  }
  Generate(generator, request, flags);
  return absl::OkStatus();
}

absl::Status RunEncoder(const Model& model, const RunFlags& flags) {
  const std::string name = model.outputs().at(0).name;
  if (flags.texts.size() > (name == "scores" ? 2 : 1)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "--text is given %d times; give one text or, to a model that scores, a pair",
        flags.texts.size()));
  }
  Passage passage = {.text = flags.texts.front(), .truncate = flags.truncate};
  if (flags.texts.size() == 2) passage.pair = flags.texts.back();
  Encoder encoder(model, {.threads = flags.session.threads, .graphs = !flags.session.no_graphs});
  const Tensors outputs = encoder.Run({passage});
  const auto* first = static_cast<const float*>(outputs[0].data);
  const std::vector<float> values(first, first + outputs[0].shape[1]);
  absl::PrintF("%s\n", flags.json ? ToJson(name, values) : absl::StrJoin(values, " "));
  return absl::OkStatus();
}

}  // namespace hvm::cli
