// Programs are compiled against the released layouts of the public structs, so these must hold.
//
// A later field goes at or beyond the size given here, never into the padding before it: callers
// need not zero padding, and `struct_size` would not show that the field is there. ReadStruct and
// WriteStruct must then go on accepting the size given here.
#include <cstddef>

#include "hvm/compiler.h"
#include "hvm/hvm.h"
#include "schema/base/c_abi.h"

#define HVM_RELEASED(Struct, size, last_field, offset)         \
  static_assert(hvm::c_abi::kReleasedSize<Struct> == (size) && \
                offsetof(Struct, last_field) == (offset))

HVM_RELEASED(hvm_tensor, 56, strides, 48);
HVM_RELEASED(hvm_model_options, 16, device, 8);
HVM_RELEASED(hvm_tensor_info, 48, dims, 40);
HVM_RELEASED(hvm_symbol_info, 40, typical, 32);
HVM_RELEASED(hvm_executor_options, 24, disable_graphs, 20);
HVM_RELEASED(hvm_string, 16, size, 8);
HVM_RELEASED(hvm_generator_options, 40, disable_graphs, 32);
HVM_RELEASED(hvm_sampling, 40, frequency_penalty, 32);
HVM_RELEASED(hvm_generator_stats, 88, preemptions, 80);
HVM_RELEASED(hvm_request, 160, notify_context, 152);
HVM_RELEASED(hvm_token, 72, logits, 64);
HVM_RELEASED(hvm_passage, 64, truncate, 56);
HVM_RELEASED(hvm_dim_range, 40, typical, 32);
HVM_RELEASED(hvm_compile_options, 104, random_weights, 96);
HVM_RELEASED(hvm_cache_info, 4120, directory, 24);
