// What a request asks of a decoder, whatever its protocol, and the fields that protocols share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/call.h"
#include "tools/server/json.h"
#include "tools/server/reply/rules.h"

namespace hvm::server {

struct Inquiry {
  ServedModel* model = nullptr;
  // A protocol reads its settings into the first, and copies that for any further prompt.
  std::vector<Request> prompts;
  int choices = 1;  // For each prompt. Choice i draws from the seed plus i.
  bool streams = false;

  // The fields that the constraint comes from, for its errors.
  std::vector<std::string> constrained_fields;

  // For a conversation, whose replies are split into parts.
  std::shared_ptr<const ReplyRules> rules;
  bool continues_reasoning = false;  // The prompt is known to end inside reasoning.
};

// Reads the model, `stream`, the sampling options, and what decides whose prefixes it may share.
Inquiry ReadInquiry(const Call& call, Fields& fields);

// A string, or a list of them.
std::vector<std::string> ReadStopStrings(const Field& stop);

// Its tokens, which may exceed the context.
std::vector<int32_t> EncodePrompt(const ServedModel& model, const Request& prompt);

}  // namespace hvm::server
