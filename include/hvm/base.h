// What all of the C interface shares: strings, errors and tensors. Include hvm/hvm.h.
#ifndef HVM_BASE_H_
#define HVM_BASE_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#define HVM_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

// The library's version, as in "0.1.0".
HVM_API const char* hvm_version(void);

// UTF-8, which need not end in a zero. NULL `data` means that there is none.
typedef struct hvm_string {
  const char* data;
  size_t size;
} hvm_string;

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

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HVM_BASE_H_
