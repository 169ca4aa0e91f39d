// Splits a model's reply, as it streams, into its reasoning, its text and its calls of tools.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/server/reply/call_reader.h"
#include "tools/server/reply/part.h"
#include "tools/server/reply/rules.h"
#include "tools/server/reply/scanner.h"

namespace hvm::server {

// The result does not depend on how the text is cut into pieces.
//
// The reasoning is what a reply begins with, between its markers. Those, the white space inside
// them and the line feeds after them are dropped. Nothing between such markers is a call.
//
// What begins like a call is text after all if it is malformed or for no offered tool. If some of
// its arguments have been given by then, the call also stays unfinished. White space before a call,
// or after the last, is dropped.
class ReplyParser {
 public:
  // With `is_reasoning`, the prompt has the opening marker.
  ReplyParser(std::shared_ptr<const ReplyRules> rules, bool is_reasoning);

  std::vector<Part> Push(std::string_view text, bool is_last);
  bool is_reasoning() const { return stage_ == Stage::kReasoning; }
  // The model has made its last call, and whatever follows is dropped.
  bool has_stopped() const { return stage_ == Stage::kStopped; }
  // At least one call, and none unfinished.
  bool has_whole_calls() const { return has_called_ && open_calls_ == 0; }

 private:
  enum class Stage : uint8_t {
    kStart,
    kReasoning,
    kAfterReasoning,
    kText,
    kQuotedReasoning,  // Its markers are in the middle of the text, so it is text too.
    kCall,
    kAfterCall,
    kStopped
  };

  // These return whether to go on.
  bool Step(bool is_last);
  bool TakeStart(bool is_last);
  bool TakeReasoning();
  bool TakeText();
  bool TakeQuotedReasoning();
  bool TakeCall(bool is_last);
  bool TakeAfterCall();
  void Finish();

  // If a marker comes next, these take it and go to the stage that it begins.
  Match TakeMarker();
  Match TakeOpener();
  // `stage_` becomes `stage` with kYes.
  Match Drop(std::string_view marker, Stage stage);

  // White space at the end is held until more text follows it.
  void Add(Part::Kind kind, std::string_view text);

  const std::shared_ptr<const ReplyRules> rules_;
  const ReasoningFormat& reasoning_;
  std::string marker_starts_;  // The bytes with which a marker in the text can begin.
  Stage stage_;
  Scanner in_;
  std::optional<CallReader> call_;
  std::vector<Part> parts_;
  std::string blank_;
  bool has_reasoned_ = false;
  bool has_text_ = false;
  bool has_called_ = false;
  bool ends_with_call_ = false;
  int open_calls_ = 0;
};

}  // namespace hvm::server
