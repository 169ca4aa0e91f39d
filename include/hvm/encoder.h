// Encoders in the C interface. Include hvm/hvm.h.
#ifndef HVM_ENCODER_H_
#define HVM_ENCODER_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#include "hvm/base.h"
#include "hvm/executor.h"
#include "hvm/model.h"

#ifdef __cplusplus
extern "C" {
#endif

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

#endif  // HVM_ENCODER_H_
