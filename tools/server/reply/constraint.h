// Turns the rules of a reply into a constraint on its tokens.
#pragma once

#include "hvm/hvm.hpp"
#include "tools/server/reply/rules.h"

namespace hvm::server {

// ReplyParser reads whatever it admits as `rules` ask: each call is for an offered tool, with
// arguments that match its schema. Only a tool that is not strict may have keywords left out.
Constraint ConstraintOf(const ReplyRules& rules);

// For a reply with no calls, whose text must meet `text`.
Constraint AfterReasoning(const ReasoningFormat& reasoning, Constraint text);

// For a text that has neither reasoning nor calls.
Constraint ConstraintOf(const Rule& rule);

}  // namespace hvm::server
