// Finds the calls of tools in a model's text, as it streams.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/server/conversation/part.h"

namespace hvm::server {

enum class ToolFormat : uint8_t {
  kQwen,    // <tool_call>{"name": ..., "arguments": {...}}</tool_call>, anywhere in the text.
  kLlama3,  // {"name": ..., "parameters": {...}}, at its start, with ; before any further call.
};

// Sees how the chat template writes an earlier call. Empty if it has no tools, or another format.
std::optional<ToolFormat> DetectToolFormat(const Generator& generator);

// The result does not depend on how the text is cut into pieces. What begins like a call is held
// until it is whole, and is content after all if it is malformed, unfinished or for no known tool.
// White space before a call, or after the last, is dropped. Nothing after a <think> is a call,
// until its </think>.
class ToolCallParser {
 public:
  // With `stops_at_first`, whatever follows the first call is dropped.
  ToolCallParser(ToolFormat format, std::set<std::string> tools, bool stops_at_first)
      : format_(format), tools_(std::move(tools)), stops_at_first_(stops_at_first) {}

  // Adds to `parts` what the text settles.
  void Push(std::string_view text, bool is_last, std::vector<Part>& parts);
  bool has_stopped() const { return stops_at_first_ && has_called_; }

 private:
  // These settle the start of `held_`, and return whether to go on.
  bool TakeQwen(std::vector<Part>& parts, bool is_last);
  bool TakeThought(std::vector<Part>& parts);
  bool TakeLlama3(std::vector<Part>& parts, bool is_last);

  // The end of the JSON object that follows `start` and any white space, once it has come. Text
  // that is no object ends at `start`.
  std::optional<size_t> FindObjectEnd(size_t start);
  bool TakeCall(std::vector<Part>& parts, size_t start, size_t end, size_t consumed);
  void TakeContent(std::vector<Part>& parts, size_t size);

  ToolFormat format_;
  std::set<std::string> tools_;
  bool stops_at_first_;
  std::string held_;
  bool has_called_ = false;
  bool has_content_ = false;
  bool is_thinking_ = false;

  // How far FindObjectEnd has come.
  struct Scan {
    size_t position = 0;
    int depth = 0;
    bool is_in_string = false;
  };
  Scan scan_;
};

}  // namespace hvm::server
