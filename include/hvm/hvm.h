// The C interface of libhvm, which runs compiled .hvm models. hvm.hpp wraps it for C++.
//
// Errors. A function that can fail returns NULL on success, or an error that the caller frees. Its
// results are then unset and its handles remain usable. The library never aborts, prints or throws.
//
// Structs begin with their own size so that later versions can add fields. Zero a struct, set
// `struct_size` to its sizeof, then fill in what you need; zero is every option's default.
//
// Handles may be freed in any order, and every hvm_*_free accepts NULL. A function that can fail
// refuses a NULL handle; any other needs a real one.
//
// A forked child may go on using a model on the CPU, and tensors in host memory. Any other handle
// that it inherits gives HVM_ERROR_INVALID_ARGUMENT, and freeing it does nothing.
//
// An .hvm file holds native code: load only files that you would trust as a shared library.
#ifndef HVM_HVM_H_
#define HVM_HVM_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#define HVM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// The library's version, as in "0.1.0".
HVM_API const char* hvm_version(void);

// ---- Errors

typedef struct hvm_error hvm_error;

typedef int32_t hvm_error_kind;
enum {
  HVM_ERROR_INVALID_ARGUMENT = 1,  // A tensor or an option does not suit the model.
  HVM_ERROR_FILE = 2,              // The file is missing, unreadable, damaged or malformed.
  HVM_ERROR_UNSUPPORTED = 3,       // This machine or library version lacks what is needed.
  HVM_ERROR_OUT_OF_MEMORY = 4,
  HVM_ERROR_DEVICE = 5,     // The driver or the system failed. A GPU may stay unusable afterwards.
  HVM_ERROR_CANCELLED = 6,  // An hvm_canceller stopped the call.
};

HVM_API hvm_error_kind hvm_error_get_kind(const hvm_error* error);
// Valid until the error is freed.
HVM_API const char* hvm_error_get_message(const hvm_error* error);
HVM_API void hvm_error_free(hvm_error* error);

// ---- Tensors

typedef int32_t hvm_dtype;
enum {
  HVM_BOOL = 0,  // One byte, 0 or 1.
  HVM_I8 = 1,
  HVM_I16 = 2,
  HVM_I32 = 3,
  HVM_I64 = 4,
  HVM_U8 = 5,
  HVM_U16 = 6,
  HVM_U32 = 7,
  HVM_U64 = 8,
  HVM_F16 = 9,
  HVM_BF16 = 10,
  HVM_F32 = 11,
  HVM_F64 = 12,
};

typedef int32_t hvm_memory;
enum {
  HVM_HOST = 0,
  HVM_DEVICE = 1,  // The memory of the model's device. On the CPU that is host memory.
};

// A view of memory that someone else owns. Any strides and alignment are accepted. Dense tensors in
// device memory at a multiple of 16 bytes are used in place; the others are copied.
typedef struct hvm_tensor {
  size_t struct_size;
  const char* name;
  void* data;  // The element whose indices are all zero. Inputs are never written.
  hvm_dtype dtype;
  hvm_memory memory;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides;  // In elements. NULL means dense and row-major.
} hvm_tensor;

// A list of dense tensors that owns their memory, names and shapes.
typedef struct hvm_tensors hvm_tensors;

HVM_API size_t hvm_tensors_count(const hvm_tensors* tensors);
// NULL if `index` is out of range.
HVM_API const hvm_tensor* hvm_tensors_get(const hvm_tensors* tensors, size_t index);
// Wait for the runs that use the tensors first.
HVM_API void hvm_tensors_free(hvm_tensors* tensors);

// ---- Models

// A loaded file, with one copy of its weights on one device. It never changes, and any number of
// threads may use it at once.
typedef struct hvm_model hvm_model;

typedef struct hvm_model_options {
  size_t struct_size;
  // "cpu", "cuda", "cuda:N", or "auto" for GPU 0 if it can run the file and the CPU otherwise.
  // NULL means "cuda" if the file has any GPU program, and "cpu" if it has none.
  const char* device;
} hvm_model_options;

typedef int32_t hvm_model_kind;
enum {
  HVM_MODEL_TENSORS = 0,  // Run it with an executor.
  HVM_MODEL_DECODER = 1,  // With a generator.
  HVM_MODEL_ENCODER = 2,  // With an encoder or, for its tensors, an executor.
};

// An input or an output as the model declares it.
typedef struct hvm_tensor_info {
  size_t struct_size;
  const char* name;
  hvm_dtype dtype;
  size_t rank;
  const int64_t* shape;     // -1 where a dimension is not constant.
  const char* const* dims;  // Each dimension as text: "768", "batch" or "past + length".
} hvm_tensor_info;

// A named dimension and the values that it may take, both ends included.
typedef struct hvm_symbol_info {
  size_t struct_size;
  const char* name;
  int64_t min;
  int64_t max;
  int64_t typical;
} hvm_symbol_info;

// `options` may be NULL. Once this returns, the file may be overwritten or deleted.
HVM_API hvm_error* hvm_model_load(const char* path, const hvm_model_options* options,
                                  hvm_model** model);
HVM_API void hvm_model_free(hvm_model* model);

HVM_API hvm_model_kind hvm_model_get_kind(const hvm_model* model);

// What these return lives as long as `model`. An index out of range gives NULL.
HVM_API const char* hvm_model_device(const hvm_model* model);  // "cpu" or "cuda:N".
HVM_API const char* hvm_model_target(const hvm_model* model);  // "cpu", "sm_90a" and so on.
HVM_API size_t hvm_model_input_count(const hvm_model* model);
HVM_API size_t hvm_model_output_count(const hvm_model* model);
HVM_API size_t hvm_model_symbol_count(const hvm_model* model);
HVM_API const hvm_tensor_info* hvm_model_input(const hvm_model* model, size_t index);
HVM_API const hvm_tensor_info* hvm_model_output(const hvm_model* model, size_t index);
HVM_API const hvm_symbol_info* hvm_model_symbol(const hvm_model* model, size_t index);

// Makes dense copies of any tensors in new host or device memory, and returns when they are
// complete. It does not wait for runs that are still writing `tensors`.
HVM_API hvm_error* hvm_model_copy_tensors(const hvm_model* model, const hvm_tensor* tensors,
                                          size_t count, hvm_memory memory, hvm_tensors** copies);

// Writes the target that suits GPU number `index` best, such as "sm_90a", with its terminating
// zero. 32 bytes are enough. Without a driver or such a GPU, the error is HVM_ERROR_UNSUPPORTED.
HVM_API hvm_error* hvm_gpu_target(int32_t index, char* target, size_t capacity);

// ---- Cancellers

// Stops the runs of the executors and encoders that it is given to. It stays cancelled, so make one
// for each job: a cancel that comes early then still stops that job, and one that comes late stops
// no other.
typedef struct hvm_canceller hvm_canceller;

HVM_API hvm_error* hvm_canceller_create(hvm_canceller** canceller);
HVM_API void hvm_canceller_free(hvm_canceller* canceller);
// Returns at once. Any thread may call it at any time, and so may a signal handler.
HVM_API void hvm_canceller_cancel(const hvm_canceller* canceller);

// ---- Executors

// Runs a model. It owns the working memory and the CUDA graphs or CPU threads of its runs. Make
// one for each thread that runs the model: a call fails while another thread's is under way.
typedef struct hvm_executor hvm_executor;

typedef struct hvm_executor_options {
  size_t struct_size;
  // A CUstream or cudaStream_t of the device's primary context that outlives the executor. NULL
  // makes a stream that waits for no other; the default stream is CU_STREAM_LEGACY.
  void* stream;
  // CPU threads in a run, the caller's included. 0 means one for each core that the process may
  // use.
  int32_t threads;
  // If not 0, kernels are always launched one by one, never replayed from a CUDA graph.
  int32_t disable_graphs;
  // A run whose working memory and outputs need more fails with HVM_ERROR_OUT_OF_MEMORY before it
  // takes any. An encoder first tries smaller batches. The executor gives back what earlier runs
  // took if it would otherwise exceed this. 0 means no limit.
  int64_t max_run_bytes;
  // A model's random operators draw new numbers in each run. If `has_seed` is not 0, the series of
  // runs follows from `seed`.
  uint64_t seed;
  int64_t has_seed;
} hvm_executor_options;

// `options` may be NULL. Options for another kind of device are ignored.
HVM_API hvm_error* hvm_executor_create(const hvm_model* model, const hvm_executor_options* options,
                                       hvm_executor** executor);
// Waits for the executor's runs.
HVM_API void hvm_executor_free(hvm_executor* executor);

// Later calls heed `canceller`, or none if it is NULL. Once it is cancelled, a call that runs the
// model or works out its shapes launches nothing more, waits for what it has launched, and fails
// with HVM_ERROR_CANCELLED; its outputs are meaningless. A run that is wholly launched completes.
HVM_API hvm_error* hvm_executor_set_canceller(hvm_executor* executor,
                                              const hvm_canceller* canceller);

// Gives the outputs' names, types and shapes for inputs like these, without running the model. The
// inputs' `data` is ignored and the outputs' is NULL. Fails if a shape depends on the data itself.
HVM_API hvm_error* hvm_executor_output_shapes(hvm_executor* executor, const hvm_tensor* inputs,
                                              size_t input_count, hvm_tensors** outputs);

// Runs the model and waits for it. Inputs are matched by name. The outputs are new tensors in
// `memory`, in the model's order, valid until the caller frees them.
HVM_API hvm_error* hvm_executor_run(hvm_executor* executor, const hvm_tensor* inputs,
                                    size_t input_count, hvm_memory memory, hvm_tensors** outputs);

// Runs the model into the caller's tensors and waits for it. They are matched by name and must have
// the outputs' types and shapes; outputs left out are dropped. An output may overlap an input.
// From the third run at a shape on, this allocates nothing.
HVM_API hvm_error* hvm_executor_run_into(hvm_executor* executor, const hvm_tensor* inputs,
                                         size_t input_count, const hvm_tensor* outputs,
                                         size_t output_count);

// As the two above, but without waiting. Runs happen in order. Each tensor's memory must be left
// alone until the run is over; the structs need not outlive the call. A call may still block: on
// the CPU, for host or strided tensors, and where the model branches on its data.
HVM_API hvm_error* hvm_executor_enqueue(hvm_executor* executor, const hvm_tensor* inputs,
                                        size_t input_count, hvm_memory memory,
                                        hvm_tensors** outputs);
HVM_API hvm_error* hvm_executor_enqueue_into(hvm_executor* executor, const hvm_tensor* inputs,
                                             size_t input_count, const hvm_tensor* outputs,
                                             size_t output_count);

// Waits for all enqueued runs. Returns, once, an error that their kernels found, such as an index
// out of range; the outputs of those runs are then meaningless.
HVM_API hvm_error* hvm_executor_wait(hvm_executor* executor);
// Sets `*done` to 0 if runs are still going. Otherwise sets it to 1 and acts as hvm_executor_wait.
HVM_API hvm_error* hvm_executor_poll(hvm_executor* executor, int32_t* done);

// Gives the bytes of working memory and outputs that a run on inputs like these needs, which is the
// least `max_run_bytes` that allows it. The inputs' `data` is ignored, and nothing is run or taken.
// Fails if the model branches on its data, or if a shape depends on it.
HVM_API hvm_error* hvm_executor_needed_bytes(hvm_executor* executor, const hvm_tensor* inputs,
                                             size_t input_count, int64_t* bytes);
// The device memory that the executor keeps between runs, apart from the driver's for its graphs.
HVM_API int64_t hvm_executor_held_bytes(const hvm_executor* executor);

// Runs the model, and drops its outputs, until a run like this one with outputs in `memory` finds
// its working memory and its graphs ready. An input whose `data` is NULL is taken as zeros.
HVM_API hvm_error* hvm_executor_warm_up(hvm_executor* executor, const hvm_tensor* inputs,
                                        size_t input_count, hvm_memory memory);
// Waits for the executor's runs, and gives back its working memory and its graphs. An error that
// those runs' kernels found is left for hvm_executor_wait.
HVM_API hvm_error* hvm_executor_trim(hvm_executor* executor);

// ---- Generators

// UTF-8, which need not end in a zero. NULL `data` means that there is none.
typedef struct hvm_string {
  const char* data;
  size_t size;
} hvm_string;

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
} hvm_generator_options;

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
} hvm_request;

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

// Checks and tokenizes the request on the calling thread, and queues it. Nothing of `request` need
// outlive the call. Once accepted, a request fails only if the device does, if it cannot be run
// even alone, as when working memory has run out, or if its logits are not finite (HVM_ERROR_FILE).
// The last two disturb no other request.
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

// ---- Encoders

// Embeds or scores text. Like an executor, it is for one thread at a time.
typedef struct hvm_encoder hvm_encoder;

// Give `text` or `tokens`.
typedef struct hvm_passage {
  size_t struct_size;
  hvm_string text;
  hvm_string pair;  // Optional: a second text, such as the document that a reranker scores.
  const int32_t* tokens;
  size_t token_count;
  int32_t truncate;  // If not 0, what exceeds the context is cut off, and is no error.
} hvm_passage;

// `options` may be NULL.
HVM_API hvm_error* hvm_encoder_create(const hvm_model* model, const hvm_executor_options* options,
                                      hvm_encoder** encoder);
HVM_API void hvm_encoder_free(hvm_encoder* encoder);

// As hvm_executor_set_canceller.
HVM_API hvm_error* hvm_encoder_set_canceller(hvm_encoder* encoder, const hvm_canceller* canceller);

// As hvm_generator_encode, for the tokens that the model would read of one passage.
HVM_API hvm_error* hvm_encoder_encode(hvm_encoder* encoder, const hvm_passage* passage,
                                      int32_t* tokens, size_t capacity, size_t* count);

// Batches the passages, and gives two host tensors: "embedding" or "scores", f32[count, N], and
// "lengths", i32[count], the tokens of each that were read.
HVM_API hvm_error* hvm_encoder_run(hvm_encoder* encoder, const hvm_passage* passages, size_t count,
                                   hvm_tensors** outputs);

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HVM_HVM_H_
