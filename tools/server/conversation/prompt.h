// Fits a conversation to a model's chat template.
#pragma once

#include "tools/server/conversation/conversation.h"
#include "tools/server/conversation/inquiry.h"

namespace hvm::server {

// Makes it the inquiry's prompt, and sets the rules of the reply and any constraint that they need.
void SetPrompt(Conversation conversation, Inquiry& inquiry);

}  // namespace hvm::server
