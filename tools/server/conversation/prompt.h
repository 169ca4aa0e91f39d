// Fits a conversation to a model's chat template.
#pragma once

#include "tools/server/conversation/conversation.h"
#include "tools/server/conversation/inquiry.h"

namespace hvm::server {

// Makes it the inquiry's prompt, and sets the rules of the reply and any constraint that they need.
// What the template would refuse or drop is put in a form that it writes: a model whose template
// knows no tools is told of them, and of earlier calls and their results, in plain messages.
void SetPrompt(Conversation conversation, Inquiry& inquiry);

}  // namespace hvm::server
