#include "tools/cli/chat/chat.h"

#include <algorithm>
#include <cstdio>
#include <iostream>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "tools/cli/chat/answer.h"
#include "tools/cli/chat/interruptions.h"
#include "tools/cli/chat/line_editor.h"
#include "tools/cli/printable.h"

namespace hvm::cli {
namespace {

constexpr const char* kChatHelp = R"(/clear      Start a new conversation
/help       Show this
/exit       End the chat, as Ctrl-D does
Ctrl-C      Stop the answer, or drop what is typed
Alt-Enter   Start another line; pasted lines are one message too
Up, Ctrl-R  Recall or search earlier messages
)";

// One word after a slash, so that a message may begin with a path.
bool IsChatCommand(const std::string& text) {
  const auto is_word = [](char c) { return absl::ascii_isalpha(c) || c == '?'; };
  return text.starts_with('/') && std::all_of(text.begin() + 1, text.end(), is_word);
}

// Adds the question and its answer, unless that fails or is stopped before it begins.
void TakeTurn(const Generator& generator, Request& request, const RunFlags& flags,
              std::vector<Message>& messages, std::string question, bool can_interrupt) {
  std::vector<Message> longer = messages;
  longer.push_back({"user", std::move(question)});
  request.messages = Messages(longer);
  Answer answer = PrintAnswer(generator, request, flags, can_interrupt);
  ++request.seed;
  if (answer.finish == HVM_FINISH_CANCELLED && answer.content.empty()) return;
  longer.push_back({"assistant", std::move(answer.content)});
  messages = std::move(longer);
}

}  // namespace

std::vector<Message> OpeningMessages(const RunFlags& flags) {
  if (!flags.system) return {};
  return {{"system", *flags.system}};
}

void ChatByLines(const Generator& generator, Request request, const RunFlags& flags) {
  std::vector<Message> messages = OpeningMessages(flags);
  for (std::string line; std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) TakeTurn(generator, request, flags, messages, line, /*can_interrupt=*/false);
  }
}

void ChatOnTerminal(const Generator& generator, Request request, const RunFlags& flags) {
  // A model that cannot chat says so before anything is typed.
  std::vector<Message> messages = OpeningMessages(flags);
  messages.push_back({"user", "Hello"});
  generator.Encode({.messages = Messages(messages)});
  messages.pop_back();

  const Interruptions interruptions;
  LineEditor editor;
  std::fputs("Type a message and press Enter. /help lists the keys, and Ctrl-D ends the chat.\n\n",
             stderr);
  int empty_messages = 0;  // In a row, as from someone who presses Ctrl-C to leave.
  while (const std::optional<std::string> text = editor.Read()) {
    empty_messages = text->empty() ? empty_messages + 1 : 0;
    if (empty_messages == 2) std::fputs("Ctrl-D or /exit ends the chat.\n", stderr);
    if (text->empty()) continue;
    if (*text == "/exit") return;
    if (*text == "/clear") {
      messages = OpeningMessages(flags);
      std::fputs("This is a new conversation.\n", stderr);
    } else if (IsChatCommand(*text)) {
      if (*text != "/help") absl::FPrintF(stderr, "There is no command %s.\n", *text);
      std::fputs(kChatHelp, stderr);
    } else {
      try {
        TakeTurn(generator, request, flags, messages, *text, /*can_interrupt=*/true);
      } catch (const Error& error) {
        if (error.kind() != HVM_ERROR_INVALID_ARGUMENT) throw;
        absl::FPrintF(stderr,
                      "error: %s\nThat message is left out. /clear starts a new conversation.\n",
                      Inert(error.what()));
      }
    }
    std::fputs("\n", stderr);
  }
}

}  // namespace hvm::cli
