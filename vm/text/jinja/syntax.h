// The syntax tree of a template.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/text/value.h"

namespace hvm::text::jinja {

// Each comment gives the node's children. An optional child that was left out is a literal.
enum class Form : uint8_t {
  kLiteral,
  kName,
  kList,         // items; it has a name if it is a tuple
  kDict,         // key, value, key, value...
  kAttribute,    // object
  kItem,         // object, key
  kSlice,        // object, start, stop, step
  kCall,         // callee, arguments...
  kFilter,       // subject, arguments...
  kTest,         // subject, arguments...
  kKeyword,      // value: an argument or parameter with a name, or without one for **mapping
  kNot,          // operand
  kAnd,          // left, right
  kOr,           // left, right
  kOperator,     // left, right
  kComparison,   // first operand, then a kKeyword for each operator with its right operand
  kConditional,  // condition, if true, if false
  kCapture,      // body: the text that it writes

  kBlock,   // statements
  kOutput,  // value
  kIf,      // condition, body, condition, body...
  kFor,     // target, sequence, condition, body, else
  kSet,     // target, value
  kMacro,   // body, parameters...
  kBreak,
  kContinue,
};

struct Node {
  Form form;
  int line;
  int height;
  std::string name;  // Of a variable, attribute, filter, test, keyword, operator or macro.
  Value literal;
  std::vector<Node> children;
};

absl::StatusOr<Node> Parse(std::string_view source);

}  // namespace hvm::text::jinja
