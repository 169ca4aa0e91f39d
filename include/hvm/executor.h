// Executors and their cancellers in the C interface. Include hvm/hvm.h.
#ifndef HVM_EXECUTOR_H_
#define HVM_EXECUTOR_H_

// NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C.
#include <stddef.h>
#include <stdint.h>

#include "hvm/base.h"
#include "hvm/model.h"

#ifdef __cplusplus
extern "C" {
#endif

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

#ifdef __cplusplus
}  // extern "C"
#endif
// NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size)

#endif  // HVM_EXECUTOR_H_
