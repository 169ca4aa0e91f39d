// The one generation loop. A protocol reads its request into an Inquiry, and writes what comes.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/call.h"
#include "tools/server/conversation/inquiry.h"
#include "tools/server/json.h"
#include "tools/server/reply/part.h"

namespace hvm::server {

enum class Finish : uint8_t { kNotYet, kEndToken, kStopString, kLength, kToolCalls };

// What one token adds to a choice. Choices are numbered prompt by prompt.
struct Delta {
  size_t choice;
  const Token& token;
  bool is_echo;  // Whether the token is the prompt's.
  bool is_end_token;
  std::vector<Part> parts;
  Finish finish;
};

struct Usage {
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  // Of the prompt tokens. A prompt's count comes with its first token.
  size_t completion_tokens = 0;
  size_t reasoning_tokens = 0;  // Of the completion tokens.
};

// One answer in a protocol's format. What it throws fails the request.
class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;

  // Returns the server-sent events that the delta makes, if the answer streams.
  virtual std::string Add(const Delta& delta, const Usage& usage) = 0;
  // Once every choice has finished: the last events, or else the whole body.
  virtual std::string End(const Usage& usage) = 0;
  // The event that ends a stream, for the body of an error's response.
  virtual std::string Fail(const std::string& error) = 0;
};

// With no `name`, it has only data.
std::string Event(const std::string& data, const std::string& name = "");

// Reads the fields that ReadInquiry has left, and refuses any that it cannot honour.
using Protocol = std::unique_ptr<AnswerWriter> (*)(const Call&, Fields&, Inquiry&);

struct ParsedRequest {
  Inquiry inquiry;
  std::unique_ptr<AnswerWriter> writer;
};

// The body's tree is gone once this returns, before the library makes its own of the messages.
ParsedRequest ReadRequest(const Call& call, Protocol protocol);

// Submits the request's generations, and follows them on the server's thread.
void Generate(const Call& call, Protocol protocol);

}  // namespace hvm::server
