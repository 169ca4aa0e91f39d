// Generators in the C interface. Include hvm/hvm.h.
#ifndef HVM_GENERATOR_H_
#define HVM_GENERATOR_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#include "hvm/base.h"
#include "hvm/model.h"
#include "hvm/request.h"

#ifdef __cplusplus
extern "C" {
#endif

// Generates text with a decoder. It owns a KV cache, and a thread that batches all its requests.
// Any number of threads may use it at once.
typedef struct hvm_generator hvm_generator;

typedef struct hvm_generator_options {
  size_t struct_size;
  // The KV cache's budget. 0 means what `max_sequences` whole contexts need, but at most half of a
  // GPU's free memory or a quarter of the host's memory.
  int64_t cache_bytes;
  // The most requests, and the most tokens, in a step. Longer prompts are read in chunks. 0 means
  // 256 and 2,048 on a GPU, and 32 and 512 on the CPU.
  int32_t max_sequences;
  int32_t max_step_tokens;
  int32_t disable_prefix_reuse;
  int32_t threads;  // These two are as in hvm_executor_options.
  int32_t disable_graphs;
  hvm_string chat_template;  // Optional: Jinja source that replaces the model's own templates.
} hvm_generator_options;

typedef struct hvm_generator_stats {
  size_t struct_size;
  int64_t context_length;  // The most tokens in a prompt and its answer, given the KV cache.
  int64_t vocabulary;      // Token ids are below this.
  int64_t pages;
  int64_t free_pages;  // Those that no request holds. They may keep a prefix for reuse.
  int64_t waiting;     // Requests.
  int64_t running;
  // Totals. Cached tokens are the prompt tokens that were found in the cache.
  int64_t prompt_tokens;
  int64_t cached_tokens;
  int64_t generated_tokens;
  int64_t preemptions;
} hvm_generator_stats;

typedef struct hvm_token {
  size_t struct_size;
  int32_t id;
  float log_probability;  // Under the model itself, with no temperature or penalty.
  // The text that this token settles: whole characters, perhaps none, and perhaps those that were
  // held back from earlier tokens. A zero follows it.
  hvm_string text;
  size_t alternative_count;
  const int32_t* alternatives;  // The most likely first.
  const float* alternative_log_probabilities;
  size_t logit_count;
  const float* logits;
} hvm_token;

typedef int32_t hvm_finish;
enum {
  HVM_FINISH_NOT_YET = 0,
  HVM_FINISH_END_TOKEN = 1,
  HVM_FINISH_STOP_STRING = 2,
  HVM_FINISH_LENGTH = 3,
  HVM_FINISH_CANCELLED = 4,
  HVM_FINISH_FAILED = 5,
};

// A request's answer. One thread at a time may read it, and any thread may cancel it.
typedef struct hvm_generation hvm_generation;

// `options` may be NULL.
HVM_API hvm_error* hvm_generator_create(const hvm_model* model,
                                        const hvm_generator_options* options,
                                        hvm_generator** generator);
// Cancels the unfinished generations. What they have so far can still be read.
HVM_API void hvm_generator_free(hvm_generator* generator);

// These fill a struct whose `struct_size` is set. The first gives the model's own sampling. The
// second fails once a failure of the device has stopped the generator, so it serves as a probe.
HVM_API hvm_error* hvm_generator_get_sampling(const hvm_generator* generator,
                                              hvm_sampling* sampling);
HVM_API hvm_error* hvm_generator_get_stats(const hvm_generator* generator,
                                           hvm_generator_stats* stats);

// Sets `*size` to the length of the tokens' text, special tokens included, and writes as much of it
// as `capacity` allows, with no zero after it.
HVM_API hvm_error* hvm_generator_decode(const hvm_generator* generator, const int32_t* tokens,
                                        size_t count, char* text, size_t capacity, size_t* size);

// Likewise, for the bytes that one token adds in the middle of a text. They may be part of a
// character.
HVM_API hvm_error* hvm_generator_token_bytes(const hvm_generator* generator, int32_t token,
                                             char* bytes, size_t capacity, size_t* size);
// Sets `*count` to the number of tokens in the request's prompt, and writes as many of them as
// `capacity` allows. Only the prompt is read, and it may exceed the context.
HVM_API hvm_error* hvm_generator_encode(const hvm_generator* generator, const hvm_request* request,
                                        int32_t* tokens, size_t capacity, size_t* count);

// Checks and tokenizes the request and compiles its constraint, all on the calling thread, and
// queues it. Nothing of `request` need outlive the call. Once accepted, a request fails only if the
// device does, if it cannot be run even alone, as when working memory has run out, if no token is
// allowed at some position, or if its logits are not finite (HVM_ERROR_FILE). Only the first
// disturbs other requests.
HVM_API hvm_error* hvm_generator_submit(hvm_generator* generator, const hvm_request* request,
                                        hvm_generation** generation);
// Cancels it. Its `notify` is not called after this returns.
HVM_API void hvm_generation_free(hvm_generation* generation);
HVM_API void hvm_generation_cancel(hvm_generation* generation);

// Gives the next token, valid until the next call, or NULL after the last. If `wait` is 0, NULL may
// also mean that the next is not ready.
HVM_API hvm_error* hvm_generation_next(hvm_generation* generation, int32_t wait,
                                       const hvm_token** token);
// HVM_FINISH_NOT_YET until the last token has been read.
HVM_API hvm_finish hvm_generation_get_finish(const hvm_generation* generation);
// The prompt's token ids, which live as long as `generation`.
HVM_API const int32_t* hvm_generation_get_prompt(const hvm_generation* generation, size_t* count);
// How many of those were found in the cache. Known from the first token on.
HVM_API size_t hvm_generation_get_cached_tokens(const hvm_generation* generation);

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HVM_GENERATOR_H_
