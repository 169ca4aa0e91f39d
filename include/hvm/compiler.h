// The C interface of libhvm_compiler, which compiles models into .hvm files. A program that only
// runs them does not need it. Errors and structs follow the rules at the top of hvm.h.
//
// Any number of threads and processes may compile at once, and share a cache.
#ifndef HVM_COMPILER_H_
#define HVM_COMPILER_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include "hvm/hvm.h"

#ifdef __cplusplus
extern "C" {
#endif

// ---- Compiling

// What floats are stored and multiplied in. Inputs and outputs keep their declared types.
typedef int32_t hvm_precision;
enum {
  HVM_PRECISION_MODEL = 0,  // As the model declares.
  HVM_PRECISION_F32 = 1,
  HVM_PRECISION_TF32 = 2,  // f32, but a GPU may round the operands of a product to tf32.
  HVM_PRECISION_F16 = 3,
  HVM_PRECISION_BF16 = 4,
};

// The values that a named dimension may take, both ends included. Equal ends make it a constant.
typedef struct hvm_dim_range {
  size_t struct_size;
  const char* name;
  int64_t min;
  int64_t max;
  int64_t typical;  // What kernels and memory are laid out for. 0 leaves it to the compiler.
} hvm_dim_range;

// `done` of the `total` steps of `stage`, a phrase for people such as "compiling sm_90a kernels",
// are finished. Calls may come from any thread, but one at a time.
typedef void (*hvm_progress_callback)(void* context, const char* stage, size_t done, size_t total);

// A line for people. One that is no `warning` is detail, such as a candidate's time in tuning.
typedef void (*hvm_log_callback)(void* context, int32_t warning, const char* line);

typedef struct hvm_compile_options {
  size_t struct_size;
  // Separated by commas, as in "sm_90a,cpu". NULL means "cpu", which is this machine's instruction
  // set. Compiling for a GPU needs NVRTC but no GPU; hvm_gpu_target names an installed one's.
  // "compute_80" and the like give PTX, which the driver compiles for that GPU or any later one.
  const char* targets;
  hvm_precision precision;
  const hvm_dim_range* dims;
  size_t dim_count;
  // Where compiled kernels are kept. NULL means $XDG_CACHE_HOME/hidet-vm or ~/.cache/hidet-vm, and
  // "" keeps none. A cache that cannot be written makes compiling slower, but does not fail it.
  const char* cache_directory;
  hvm_progress_callback progress;
  void* progress_context;
  // 0 chooses GPU kernels by rule. 1 times twenty candidates for each on GPU 0, and 2 a hundred.
  int32_t search_space;
  // The file that tuning adds its records to, and whose records search space 0 follows. NULL means
  // one in the cache directory for tuning, and none otherwise.
  const char* tuning_records;
  hvm_log_callback log;
  void* log_context;
  // Unless 0, a checkpoint needs only its config.json, and gets seeded noise for weights.
  int32_t random_weights;
  // "int8", "fp8" or "int4": what the weights of matmuls are rounded to. NULL leaves them floats.
  const char* quantize;
  // These two are for narrowing down a fault. Unless NULL, the folder gets the graph's text after
  // each pass. Unless 0, each operator's result is stored, by a kernel of its own.
  const char* dump_directory;
  int32_t disable_fusion;
  // The paths of custom operators' CUDA sources, for the nodes of an ONNX model that name them.
  const char* const* operators;
  size_t operator_count;
} hvm_compile_options;

// Compiles `source`: an ONNX file, a checkpoint folder, or a name on the Hugging Face hub such as
// "openai-community/gpt2", which it downloads unless HF_HUB_OFFLINE is 1. `options` may be NULL.
// The same source, options and toolchain give the same bytes. On failure, whatever is at `output`
// stays as it was.
HVM_API hvm_error* hvm_compile(const char* source, const char* output,
                               const hvm_compile_options* options);

// ---- The cache of kernels and models. `directory` is as hvm_compile_options::cache_directory.

// An .hvm file in the cache. Until this is freed, no process removes the file to make room.
typedef struct hvm_cached_model hvm_cached_model;

// As hvm_compile, but into the cache, and only if the cache has no file that this build of the
// library made from the same files, options and toolchains. It takes no `dump_directory`.
HVM_API hvm_error* hvm_compile_cached(const char* source, const hvm_compile_options* options,
                                      hvm_cached_model** model);
// The text lives as long as `model`.
HVM_API const char* hvm_cached_model_get_path(const hvm_cached_model* model);
// A model that was loaded from the file is not affected.
HVM_API void hvm_cached_model_free(hvm_cached_model* model);

typedef struct hvm_cache_info {
  size_t struct_size;
  uint64_t entries;
  uint64_t bytes;
  char directory[4096];  // NOLINT(*-c-arrays)
} hvm_cache_info;

// Fills in `*info`, whose `struct_size` the caller sets.
HVM_API hvm_error* hvm_cache_status(const char* directory, hvm_cache_info* info);
// Removes the cache's entries, and no other file.
HVM_API hvm_error* hvm_cache_clear(const char* directory);

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HVM_COMPILER_H_
