// What the C interface asks of a generator. Include hvm/hvm.h.
#ifndef HVM_REQUEST_H_
#define HVM_REQUEST_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#include "hvm/base.h"

#ifdef __cplusplus
extern "C" {
#endif

// How tokens are chosen. Start from hvm_generator_get_sampling, not from zeros.
typedef struct hvm_sampling {
  size_t struct_size;
  float temperature;         // 0 takes the most likely token.
  int32_t top_k;             // 0 keeps every token.
  float top_p;               // 1 keeps every token.
  float min_p;               // 0 keeps every token.
  float repetition_penalty;  // 1 is none. It counts the prompt's tokens, and the next two do not.
  float presence_penalty;
  float frequency_penalty;
} hvm_sampling;

// A row of the library's table of sampling options: the fields of hvm_sampling, and others.
typedef struct hvm_sampling_option {
  size_t struct_size;
  const char* name;  // As in "top_p".
  const char* help;
  int32_t is_integer;
  double min;  // Both ends are included.
  double max;
} hvm_sampling_option;

// NULL if `index` is out of range.
HVM_API const hvm_sampling_option* hvm_sampling_option_get(size_t index);

// A value for the sampling option of this name.
typedef struct hvm_setting {
  const char* name;
  double value;
} hvm_setting;

// Added to a token's logit before anything else is done to it. -INFINITY bans the token.
typedef struct hvm_logit_bias {
  int32_t token;
  float bias;
} hvm_logit_bias;

typedef int32_t hvm_echo;
enum {
  HVM_ECHO_NONE = 0,
  HVM_ECHO_PROMPT = 1,       // The prompt's tokens come before the answer's.
  HVM_ECHO_PROMPT_ONLY = 2,  // Likewise, and there is no answer.
};

typedef int32_t hvm_constraint_kind;
enum {
  HVM_CONSTRAINT_JSON = 1,            // Any JSON object.
  HVM_CONSTRAINT_JSON_SCHEMA = 2,     // JSON that is valid under the schema in `text`.
  HVM_CONSTRAINT_REGEX = 3,           // What the regular expression in `text` matches as a whole.
  HVM_CONSTRAINT_GRAMMAR = 4,         // `text` is GBNF with a rule `root`, or Lark with `start`.
  HVM_CONSTRAINT_CHOICES = 5,         // One of `choices`.
  HVM_CONSTRAINT_STRUCTURAL_TAG = 6,  // `text` is the JSON of an XGrammar structural tag.
};

// The form that an answer must have. Tokens that would break it are never sampled, and an end token
// is sampled only where it is complete. `max_tokens` and stop strings may still cut it short.
// A constraint that cannot be enforced exactly is refused, with a message that begins "cannot
// enforce the constraint: " and names the keyword or the limit.
typedef struct hvm_constraint {
  size_t struct_size;
  hvm_constraint_kind kind;
  hvm_string text;
  const hvm_string* choices;
  size_t choice_count;

  // The markers round the model's reasoning, which is free text that comes before the constraint.
  // The answer may begin with reasoning, unless the prompt ends with `reasoning_end`. It must, if
  // the prompt ends with `reasoning_begin` or that is empty. If `reasoning_end` is empty, there is
  // no reasoning. If it is NULL, a chat with a model that knows <think> has <think> and </think>.
  hvm_string reasoning_begin;
  hvm_string reasoning_end;
} hvm_constraint;

// Give one prompt: `text`, `messages` or `tokens`.
typedef struct hvm_request {
  size_t struct_size;
  hvm_string text;
  // JSON for the chat template: an array of messages and, optionally, an array of tools and an
  // object of further variables.
  hvm_string messages;
  hvm_string tools;
  hvm_string template_variables;
  const int32_t* tokens;
  size_t token_count;

  const hvm_sampling* sampling;  // NULL means the model's own.
  uint64_t seed;                 // The same seed draws the same numbers, in any batch.

  // The answer also ends with the context. 0 means as many as that and the KV cache hold.
  int32_t max_tokens;
  int32_t ignore_end_tokens;
  const hvm_string* stop_strings;  // UTF-8. The text ends before the first of these.
  size_t stop_string_count;

  int32_t keep_special_tokens;  // In the text. An end token that ends it is never kept.
  int32_t alternatives;         // How many of the most likely tokens to give with each token.
  int32_t logits;               // If not 0, each token comes with its logits.

  // Optional, for event loops. The generator's thread calls it when hvm_generation_next may have
  // news, perhaps before the submission returns. It must be brief, and must free no handle.
  void (*notify)(void* context);
  void* notify_context;

  // Optional, in place of `max_tokens`: an answer to score. Its tokens are taken and none is
  // sampled, and each comes with its log-probability. An end token among them does not end it.
  const int32_t* answer;
  size_t answer_count;

  const hvm_setting* settings;  // These override `sampling`.
  size_t setting_count;
  const hvm_logit_bias* logit_biases;
  size_t logit_bias_count;
  const int32_t* stop_tokens;  // Further end tokens, which `ignore_end_tokens` leaves in force.
  size_t stop_token_count;
  // An echoed token comes as any other does, with its text, log-probability and alternatives. The
  // first follows nothing, so its log-probability is NaN and it has no alternatives or logits.
  hvm_echo echo;

  // Any bytes. Requests share cached prefixes only if their scopes are equal.
  hvm_string scope;
  // If not 0, the requests of this scope and this number are one client's one request, such as its
  // `n` choices. They get one request's share of the generator between them, and they share their
  // prompt even where prefixes are not reused. Use each number once.
  uint64_t group;

  const hvm_constraint* constraint;  // Optional.
  // A special token that one of these spells stays in the text, as does one that a structural tag,
  // a grammar or a marker of reasoning spells. Under a constraint, no other is sampled.
  const hvm_string* kept_tokens;
  size_t kept_token_count;

  // If not 0, `tokens` came from `messages`, and the answer begins and ends as a chat's does.
  int32_t tokens_are_chat;
} hvm_request;

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HVM_REQUEST_H_
