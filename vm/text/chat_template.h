// Conversations to prompts.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "vm/text/marked_text.h"

namespace hvm::text {

// A conversation, as JSON text. An empty string leaves a part out.
struct Chat {
  bool has_tools() const;  // Be it an empty list.

  std::string_view messages;        // [{"role": "user", "content": "Hello"}, ...]
  std::string_view tools;           // [{"type": "function", "function": {...}}, ...]
  std::string_view special_tokens;  // {"bos_token": "<s>", "eos_token": "</s>", ...}
  std::string_view variables;       // Further names for the template: {"enable_thinking": false}
};

// A checkpoint's Jinja chat template, rendered as transformers' apply_chat_template does.
// Immutable, so any number of threads may use one; copies share it.
class ChatTemplate {
 public:
  // Errors give the template's line.
  static absl::StatusOr<ChatTemplate> Parse(std::string_view source);

  // A template's own raise_exception is an InvalidArgument error with its message. Encode the
  // result without special tokens: the template writes those that it wants.
  //
  // The template's own text is trusted, as are the special tokens and the content of the system's,
  // the developer's and the assistant's messages, but for its "quoted" parts. Nothing else is.
  absl::StatusOr<MarkedText> Render(const Chat& chat) const;

  // The template's literals and what it puts round some sample messages, in which to look for the
  // tokens that it gives a meaning.
  std::string OwnText() const;

 private:
  struct Program;

  explicit ChatTemplate(std::shared_ptr<const Program> program);

  std::shared_ptr<const Program> program_;
};

}  // namespace hvm::text
