// What a model's reply is made of, whatever the protocol.
#pragma once

#include <cstdint>
#include <string>

namespace hvm::server {

// Reasoning, text and a call's arguments all come in pieces, none of them empty.
struct Part {
  enum class Kind : uint8_t { kReasoning, kText, kCall };

  Kind kind;
  // A call's pieces join to a JSON object, or to the start of one if none of them `ends_call`.
  std::string text;
  std::string tool;  // Only a call's first piece has it.
  bool ends_call = false;
};

}  // namespace hvm::server
