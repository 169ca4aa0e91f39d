// How families of models write their reasoning and their calls of tools. Each format is data, from
// which come its reader (reply_parser.h), its constraint (constraint.h) and its writer (below).
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace hvm::server {

using Strings = std::vector<std::string>;

struct ReasoningFormat {
  // A chat template has this format if its prompts hold one of these, white space aside.
  Strings signs;
  std::string open;
  std::string close;
  // For a reply that is a series of messages, any of which may be reasoning: the headers that may
  // stand before its text, and the markers of the frame, which are no part of the text.
  Strings text_headers;
  Strings frame;
};

// A list of arguments, where it is not a JSON object. Values are JSON, or Python's literals.
struct Notation {
  std::string open;
  std::string separator;
  std::string close;
  std::string before_key;
  std::string after_key;
  // Tags round each value. Between them a string is bare, so only the tool's schema tells "1"
  // from 1.
  std::string before_value;
  std::string after_value;
  std::string quote;  // On both sides of a string, which then has no escapes.
  bool sorts_keys = false;

  bool has_tags() const { return !after_value.empty(); }
};

// Calls are written as: an opener, one call or more with separators between them, and the closer.
struct ToolFormat {
  Strings signs;    // As for reasoning.
  Strings openers;  // The first is the usual one. If it is empty, calls can only begin a reply.
  // If set, a call is a JSON object with a "name" and this key. Otherwise it is the tool's name,
  // one of `remarks`, `after_name`, the arguments and `after_arguments`.
  std::string arguments_key;
  Strings remarks = {""};
  std::string after_name;
  const Notation* notation = nullptr;  // Null for JSON.
  std::string after_arguments;
  std::string separator;  // If empty, each call has an opener and a closer of its own.
  std::string closer;
  std::string stop;         // With this the model waits for the results.
  std::string text_header;  // If set, it begins every reply that is not calls.

  bool only_begins_reply() const { return openers.front().empty(); }
};

// The format that a template's `prompts` show. <think> is the default.
const ReasoningFormat& FindReasoningFormat(const std::string& prompts);
const ReasoningFormat& ThinkTags();
// Null if they show none.
const ToolFormat* FindToolFormat(const std::string& prompts);
// What a model is asked to write if its template has no format.
const ToolFormat& DescribedToolFormat();

// The texts in which a special token is a marker, and so must be kept in the reply.
Strings Markers(const ReasoningFormat& reasoning, const ToolFormat* calls);

// A piece of a reply: the format's own text, or else what the model said in it.
struct Phrase {
  std::string text;
  bool is_quoted = false;
};

// Each call is a tool's name and a JSON object.
std::vector<Phrase> WriteCalls(const ToolFormat& format,
                               const std::vector<std::pair<std::string, std::string>>& calls);
std::string WriteCall(const ToolFormat& format, const std::string& tool,
                      const std::string& arguments);
// What stands before and after the arguments, in a format whose calls are JSON objects.
std::pair<std::string, std::string> Envelope(const ToolFormat& format, const std::string& tool);

}  // namespace hvm::server
