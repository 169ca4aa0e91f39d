// Models in the C interface. Include hvm/hvm.h.
#ifndef HVM_MODEL_H_
#define HVM_MODEL_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#include "hvm/base.h"

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HVM_MODEL_H_
