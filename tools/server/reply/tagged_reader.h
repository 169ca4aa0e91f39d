// Rewrites as JSON, as they stream, arguments that stand between tags.
#pragma once

#include <cstdint>
#include <string>

#include "tools/server/reply/literal_reader.h"
#include "tools/server/reply/rules.h"

namespace hvm::server {

// A value is a string if the tool's schema allows nothing else, or if it is no literal of a type
// that the schema allows. As for LiteralReader, what it has written is the start of valid JSON.
class TaggedReader {
 public:
  // Both must outlive it.
  TaggedReader(const ReplyRules& rules, const Tool& tool)
      : rules_(rules), notation_(*rules.format->notation), tool_(tool) {}

  // kYes means that the format's `after_arguments` comes next.
  Match Read(Scanner& in, std::string& json);

 private:
  enum class Stage : uint8_t { kKey, kValue, kLiteral, kAfterLiteral, kBare, kDone };

  Match TakeKey(Scanner& in, std::string& json);
  Match BeginValue(Scanner& in);
  Match TakeBare(Scanner& in, std::string& json);
  std::string BareValue() const;

  const ReplyRules& rules_;
  const Notation& notation_;
  const Tool& tool_;
  Stage stage_ = Stage::kKey;
  bool has_begun_ = false;

  // Of the value that is being read.
  const Parameter* parameter_ = nullptr;
  LiteralReader literal_;
  std::string bare_;  // What has not been written.
  bool is_in_string_ = false;
};

}  // namespace hvm::server
