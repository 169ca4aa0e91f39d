// Writes the answer of /v1/messages.
#pragma once

#include <memory>

#include "tools/server/conversation/generate.h"

namespace hvm::server {

std::unique_ptr<AnswerWriter> NewMessageWriter(const Inquiry& inquiry);

}  // namespace hvm::server
