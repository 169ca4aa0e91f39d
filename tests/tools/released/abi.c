// The C interface as it was released. C accepts a second declaration only if it agrees with the
// first, so this compiles as long as the headers only grow. A release adds its new lines.
#include "hvm/compiler.h"
#include "hvm/hvm.h"

#define VALUE(name, value) _Static_assert((name) == (value), #name)
#define FIELD(Struct, name, offset, ...) \
  _Static_assert(                        \
      offsetof(Struct, name) == (offset) && _Generic(((Struct*)0)->name, __VA_ARGS__: 1), #name)

VALUE(HVM_ERROR_INVALID_ARGUMENT, 1);
VALUE(HVM_ERROR_FILE, 2);
VALUE(HVM_ERROR_UNSUPPORTED, 3);
VALUE(HVM_ERROR_OUT_OF_MEMORY, 4);
VALUE(HVM_ERROR_DEVICE, 5);
VALUE(HVM_BOOL, 0);
VALUE(HVM_I8, 1);
VALUE(HVM_I16, 2);
VALUE(HVM_I32, 3);
VALUE(HVM_I64, 4);
VALUE(HVM_U8, 5);
VALUE(HVM_U16, 6);
VALUE(HVM_U32, 7);
VALUE(HVM_U64, 8);
VALUE(HVM_F16, 9);
VALUE(HVM_BF16, 10);
VALUE(HVM_F32, 11);
VALUE(HVM_F64, 12);
VALUE(HVM_HOST, 0);
VALUE(HVM_DEVICE, 1);
VALUE(HVM_MODEL_TENSORS, 0);
VALUE(HVM_MODEL_DECODER, 1);
VALUE(HVM_MODEL_ENCODER, 2);
VALUE(HVM_FINISH_NOT_YET, 0);
VALUE(HVM_FINISH_END_TOKEN, 1);
VALUE(HVM_FINISH_STOP_STRING, 2);
VALUE(HVM_FINISH_LENGTH, 3);
VALUE(HVM_FINISH_CANCELLED, 4);
VALUE(HVM_FINISH_FAILED, 5);
VALUE(HVM_PRECISION_MODEL, 0);
VALUE(HVM_PRECISION_F32, 1);
VALUE(HVM_PRECISION_TF32, 2);
VALUE(HVM_PRECISION_F16, 3);
VALUE(HVM_PRECISION_BF16, 4);

FIELD(hvm_tensor, struct_size, 0, size_t);
FIELD(hvm_tensor, name, 8, const char*);
FIELD(hvm_tensor, data, 16, void*);
FIELD(hvm_tensor, dtype, 24, hvm_dtype);
FIELD(hvm_tensor, memory, 28, hvm_memory);
FIELD(hvm_tensor, rank, 32, size_t);
FIELD(hvm_tensor, shape, 40, const int64_t*);
FIELD(hvm_tensor, strides, 48, const int64_t*);

FIELD(hvm_model_options, struct_size, 0, size_t);
FIELD(hvm_model_options, device, 8, const char*);

FIELD(hvm_tensor_info, struct_size, 0, size_t);
FIELD(hvm_tensor_info, name, 8, const char*);
FIELD(hvm_tensor_info, dtype, 16, hvm_dtype);
FIELD(hvm_tensor_info, rank, 24, size_t);
FIELD(hvm_tensor_info, shape, 32, const int64_t*);
FIELD(hvm_tensor_info, dims, 40, const char* const*);

FIELD(hvm_symbol_info, struct_size, 0, size_t);
FIELD(hvm_symbol_info, name, 8, const char*);
FIELD(hvm_symbol_info, min, 16, int64_t);
FIELD(hvm_symbol_info, max, 24, int64_t);
FIELD(hvm_symbol_info, typical, 32, int64_t);

FIELD(hvm_executor_options, struct_size, 0, size_t);
FIELD(hvm_executor_options, stream, 8, void*);
FIELD(hvm_executor_options, threads, 16, int32_t);
FIELD(hvm_executor_options, disable_graphs, 20, int32_t);
FIELD(hvm_executor_options, max_run_bytes, 24, int64_t);

FIELD(hvm_string, data, 0, const char*);
FIELD(hvm_string, size, 8, size_t);

FIELD(hvm_generator_options, struct_size, 0, size_t);
FIELD(hvm_generator_options, cache_bytes, 8, int64_t);
FIELD(hvm_generator_options, max_sequences, 16, int32_t);
FIELD(hvm_generator_options, max_step_tokens, 20, int32_t);
FIELD(hvm_generator_options, disable_prefix_reuse, 24, int32_t);
FIELD(hvm_generator_options, threads, 28, int32_t);
FIELD(hvm_generator_options, disable_graphs, 32, int32_t);

FIELD(hvm_sampling, struct_size, 0, size_t);
FIELD(hvm_sampling, temperature, 8, float);
FIELD(hvm_sampling, top_k, 12, int32_t);
FIELD(hvm_sampling, top_p, 16, float);
FIELD(hvm_sampling, min_p, 20, float);
FIELD(hvm_sampling, repetition_penalty, 24, float);
FIELD(hvm_sampling, presence_penalty, 28, float);
FIELD(hvm_sampling, frequency_penalty, 32, float);

FIELD(hvm_generator_stats, struct_size, 0, size_t);
FIELD(hvm_generator_stats, context_length, 8, int64_t);
FIELD(hvm_generator_stats, vocabulary, 16, int64_t);
FIELD(hvm_generator_stats, pages, 24, int64_t);
FIELD(hvm_generator_stats, free_pages, 32, int64_t);
FIELD(hvm_generator_stats, waiting, 40, int64_t);
FIELD(hvm_generator_stats, running, 48, int64_t);
FIELD(hvm_generator_stats, prompt_tokens, 56, int64_t);
FIELD(hvm_generator_stats, cached_tokens, 64, int64_t);
FIELD(hvm_generator_stats, generated_tokens, 72, int64_t);
FIELD(hvm_generator_stats, preemptions, 80, int64_t);

FIELD(hvm_request, struct_size, 0, size_t);
FIELD(hvm_request, text, 8, hvm_string);
FIELD(hvm_request, messages, 24, hvm_string);
FIELD(hvm_request, tools, 40, hvm_string);
FIELD(hvm_request, template_variables, 56, hvm_string);
FIELD(hvm_request, tokens, 72, const int32_t*);
FIELD(hvm_request, token_count, 80, size_t);
FIELD(hvm_request, sampling, 88, const hvm_sampling*);
FIELD(hvm_request, seed, 96, uint64_t);
FIELD(hvm_request, max_tokens, 104, int32_t);
FIELD(hvm_request, ignore_end_tokens, 108, int32_t);
FIELD(hvm_request, stop_strings, 112, const hvm_string*);
FIELD(hvm_request, stop_string_count, 120, size_t);
FIELD(hvm_request, keep_special_tokens, 128, int32_t);
FIELD(hvm_request, alternatives, 132, int32_t);
FIELD(hvm_request, logits, 136, int32_t);
FIELD(hvm_request, notify, 144, void (*)(void* context));
FIELD(hvm_request, notify_context, 152, void*);
FIELD(hvm_request, answer, 160, const int32_t*);
FIELD(hvm_request, answer_count, 168, size_t);

FIELD(hvm_token, struct_size, 0, size_t);
FIELD(hvm_token, id, 8, int32_t);
FIELD(hvm_token, log_probability, 12, float);
FIELD(hvm_token, text, 16, hvm_string);
FIELD(hvm_token, alternative_count, 32, size_t);
FIELD(hvm_token, alternatives, 40, const int32_t*);
FIELD(hvm_token, alternative_log_probabilities, 48, const float*);
FIELD(hvm_token, logit_count, 56, size_t);
FIELD(hvm_token, logits, 64, const float*);

FIELD(hvm_passage, struct_size, 0, size_t);
FIELD(hvm_passage, text, 8, hvm_string);
FIELD(hvm_passage, pair, 24, hvm_string);
FIELD(hvm_passage, tokens, 40, const int32_t*);
FIELD(hvm_passage, token_count, 48, size_t);
FIELD(hvm_passage, truncate, 56, int32_t);

FIELD(hvm_dim_range, struct_size, 0, size_t);
FIELD(hvm_dim_range, name, 8, const char*);
FIELD(hvm_dim_range, min, 16, int64_t);
FIELD(hvm_dim_range, max, 24, int64_t);
FIELD(hvm_dim_range, typical, 32, int64_t);

FIELD(hvm_compile_options, struct_size, 0, size_t);
FIELD(hvm_compile_options, targets, 8, const char*);
FIELD(hvm_compile_options, precision, 16, hvm_precision);
FIELD(hvm_compile_options, dims, 24, const hvm_dim_range*);
FIELD(hvm_compile_options, dim_count, 32, size_t);
FIELD(hvm_compile_options, cache_directory, 40, const char*);
FIELD(hvm_compile_options, progress, 48, hvm_progress_callback);
FIELD(hvm_compile_options, progress_context, 56, void*);
FIELD(hvm_compile_options, search_space, 64, int32_t);
FIELD(hvm_compile_options, tuning_records, 72, const char*);
FIELD(hvm_compile_options, log, 80, hvm_log_callback);
FIELD(hvm_compile_options, log_context, 88, void*);
FIELD(hvm_compile_options, random_weights, 96, int32_t);
FIELD(hvm_compile_options, quantize, 104, const char*);
FIELD(hvm_compile_options, dump_directory, 112, const char*);
FIELD(hvm_compile_options, disable_fusion, 120, int32_t);
FIELD(hvm_compile_options, operators, 128, const char* const*);
FIELD(hvm_compile_options, operator_count, 136, size_t);

FIELD(hvm_cache_info, struct_size, 0, size_t);
FIELD(hvm_cache_info, entries, 8, uint64_t);
FIELD(hvm_cache_info, bytes, 16, uint64_t);
FIELD(hvm_cache_info, directory, 24, char*);

const char* hvm_version(void);
hvm_error_kind hvm_error_get_kind(const hvm_error*);
const char* hvm_error_get_message(const hvm_error*);
void hvm_error_free(hvm_error*);
size_t hvm_tensors_count(const hvm_tensors*);
const hvm_tensor* hvm_tensors_get(const hvm_tensors*, size_t);
void hvm_tensors_free(hvm_tensors*);
hvm_error* hvm_model_load(const char*, const hvm_model_options*, hvm_model**);
void hvm_model_free(hvm_model*);
hvm_model_kind hvm_model_get_kind(const hvm_model*);
const char* hvm_model_device(const hvm_model*);
const char* hvm_model_target(const hvm_model*);
size_t hvm_model_input_count(const hvm_model*);
size_t hvm_model_output_count(const hvm_model*);
size_t hvm_model_symbol_count(const hvm_model*);
const hvm_tensor_info* hvm_model_input(const hvm_model*, size_t);
const hvm_tensor_info* hvm_model_output(const hvm_model*, size_t);
const hvm_symbol_info* hvm_model_symbol(const hvm_model*, size_t);
hvm_error* hvm_model_copy_tensors(const hvm_model*, const hvm_tensor*, size_t, hvm_memory,
                                  hvm_tensors**);
hvm_error* hvm_gpu_target(int32_t, char*, size_t);
hvm_error* hvm_executor_create(const hvm_model*, const hvm_executor_options*, hvm_executor**);
void hvm_executor_free(hvm_executor*);
hvm_error* hvm_executor_output_shapes(hvm_executor*, const hvm_tensor*, size_t, hvm_tensors**);
hvm_error* hvm_executor_run(hvm_executor*, const hvm_tensor*, size_t, hvm_memory, hvm_tensors**);
hvm_error* hvm_executor_run_into(hvm_executor*, const hvm_tensor*, size_t, const hvm_tensor*,
                                 size_t);
hvm_error* hvm_executor_enqueue(hvm_executor*, const hvm_tensor*, size_t, hvm_memory,
                                hvm_tensors**);
hvm_error* hvm_executor_enqueue_into(hvm_executor*, const hvm_tensor*, size_t, const hvm_tensor*,
                                     size_t);
hvm_error* hvm_executor_wait(hvm_executor*);
hvm_error* hvm_executor_poll(hvm_executor*, int32_t*);
hvm_error* hvm_executor_needed_bytes(hvm_executor*, const hvm_tensor*, size_t, int64_t*);
int64_t hvm_executor_held_bytes(const hvm_executor*);
hvm_error* hvm_executor_warm_up(hvm_executor*, const hvm_tensor*, size_t, hvm_memory);
hvm_error* hvm_executor_trim(hvm_executor*);
hvm_error* hvm_generator_create(const hvm_model*, const hvm_generator_options*, hvm_generator**);
void hvm_generator_free(hvm_generator*);
hvm_error* hvm_generator_get_sampling(const hvm_generator*, hvm_sampling*);
hvm_error* hvm_generator_get_stats(const hvm_generator*, hvm_generator_stats*);
hvm_error* hvm_generator_decode(const hvm_generator*, const int32_t*, size_t, char*, size_t,
                                size_t*);
hvm_error* hvm_generator_token_bytes(const hvm_generator*, int32_t, char*, size_t, size_t*);
hvm_error* hvm_generator_encode(const hvm_generator*, const hvm_request*, int32_t*, size_t,
                                size_t*);
hvm_error* hvm_generator_submit(hvm_generator*, const hvm_request*, hvm_generation**);
void hvm_generation_free(hvm_generation*);
void hvm_generation_cancel(hvm_generation*);
hvm_error* hvm_generation_next(hvm_generation*, int32_t, const hvm_token**);
hvm_finish hvm_generation_get_finish(const hvm_generation*);
const int32_t* hvm_generation_get_prompt(const hvm_generation*, size_t*);
size_t hvm_generation_get_cached_tokens(const hvm_generation*);
hvm_error* hvm_encoder_create(const hvm_model*, const hvm_executor_options*, hvm_encoder**);
void hvm_encoder_free(hvm_encoder*);
hvm_error* hvm_encoder_run(hvm_encoder*, const hvm_passage*, size_t, hvm_tensors**);
hvm_error* hvm_compile(const char*, const char*, const hvm_compile_options*);
hvm_error* hvm_cache_status(const char*, hvm_cache_info*);
hvm_error* hvm_cache_clear(const char*);
