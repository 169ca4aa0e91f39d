// A conversation with a decoder. Each turn sends all of it, of which the generator has kept all but
// the end.
#pragma once

#include <vector>

#include "hvm/hvm.hpp"
#include "tools/cli/commands/commands.h"

namespace hvm::cli {

// The system message, if the flags give one.
std::vector<Message> OpeningMessages(const RunFlags& flags);

// Each line of standard input is a message, whatever it says. An error ends the chat.
void ChatByLines(const Generator& generator, Request request, const RunFlags& flags);

// With line editing, commands and Ctrl-C. After an error, the chat goes on without that message.
void ChatOnTerminal(const Generator& generator, Request request, const RunFlags& flags);

}  // namespace hvm::cli
