#include "tools/cli/commands/run_text.h"

#include <unistd.h>

#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/chat/answer.h"
#include "tools/cli/chat/chat.h"
#include "tools/cli/reports.h"
#include "tools/cli/session.h"

namespace hvm::cli {
namespace {

constexpr int kRunTokens = 512;

}  // namespace

absl::Status RunDecoder(const Model& model, const RunFlags& flags) {
  const bool has_prompt = flags.prompt || !flags.prompt_ids.empty();
  const bool is_terminal = isatty(STDIN_FILENO) != 0;
  if (!has_prompt && !flags.chat && !is_terminal) {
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
  if (!has_prompt && is_terminal) {
    request.max_tokens = flags.decoder.request.max_tokens;  // Ctrl-C stops one that goes on.
    ChatOnTerminal(generator, request, flags);
    return absl::OkStatus();
  }
  if (!has_prompt) {
    ChatByLines(generator, request, flags);
    return absl::OkStatus();
  }
  if (flags.chat) {
    std::vector<Message> messages = OpeningMessages(flags);
    messages.push_back({"user", flags.prompt.value_or("")});
    request.messages = Messages(messages);
  } else {
    request.text = flags.prompt;
    request.tokens = flags.prompt_ids;
  }
  const Answer answer = PrintAnswer(generator, request, flags);
  if (request.constraint && answer.finish == HVM_FINISH_LENGTH && !flags.json) {
    return absl::OutOfRangeError(
        "the answer was cut short, so it may not meet its constraint; raise --max-tokens");
  }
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
