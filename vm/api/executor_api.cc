#include <utility>

#include "schema/base/c_abi.h"
#include "schema/base/status.h"
#include "vm/api/exclusive.h"
#include "vm/api/handles.h"
#include "vm/errors.h"
#include "vm/executor/executor.h"

namespace vm = hvm::vm;
using hvm::c_abi::CheckNotNull;
using hvm::c_abi::Guarded;
using vm::Exclusively;

struct hvm_executor : vm::ExclusiveHandle {
  static constexpr const char* kName = "executor";

  std::unique_ptr<vm::Executor> executor;
  // Kept so that a run need not allocate them.
  std::vector<vm::TensorView> inputs;
  std::vector<vm::TensorView> outputs;
};

namespace {

constexpr int kMaxThreads = 4096;

enum class Waiting : bool { kNo, kYes };

absl::Status Start(hvm_executor& handle, const vm::Destination& destination, Waiting waiting) {
  return waiting == Waiting::kYes ? handle.executor->Run(handle.inputs, destination)
                                  : handle.executor->Enqueue(handle.inputs, destination);
}

hvm_error* Run(hvm_executor* handle, const hvm_tensor* inputs, size_t input_count,
               hvm_memory memory, hvm_tensors** outputs, Waiting waiting) {
  return Exclusively(handle, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(outputs, "outputs"));
    HVM_RETURN_IF_ERROR(vm::ReadTensors(inputs, input_count, handle->inputs));
    HVM_ASSIGN_OR_RETURN(const vm::MemoryKind kind, vm::ReadMemoryKind(memory));
    std::vector<vm::OwnedTensor> created;
    HVM_RETURN_IF_ERROR(Start(*handle, {.created = &created, .memory = kind}, waiting));
    *outputs = vm::NewTensors(std::move(created));
    return absl::OkStatus();
  });
}

hvm_error* RunInto(hvm_executor* handle, const hvm_tensor* inputs, size_t input_count,
                   const hvm_tensor* outputs, size_t output_count, Waiting waiting) {
  return Exclusively(handle, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(vm::ReadTensors(inputs, input_count, handle->inputs));
    HVM_RETURN_IF_ERROR(vm::ReadTensors(outputs, output_count, handle->outputs));
    return Start(*handle, {.given = handle->outputs}, waiting);
  });
}

}  // namespace

absl::Status vm::CheckThreads(int32_t threads) {
  if (threads >= 0 && threads <= kMaxThreads) return absl::OkStatus();
  return Invalid("`threads` is ", threads, "; give 1 to ", kMaxThreads,
                 ", or 0 for one on each core");
}

absl::StatusOr<vm::ExecutorOptions> vm::ReadExecutorOptions(const hvm_executor_options* options) {
  HVM_ASSIGN_OR_RETURN(const auto given, c_abi::ReadStruct(options, "hvm_executor_options"));
  HVM_RETURN_IF_ERROR(CheckThreads(given.threads));
  if (given.max_run_bytes < 0) {
    return Invalid("`max_run_bytes` is ", given.max_run_bytes,
                   "; give 1 or more, or 0 for no limit");
  }
  return ExecutorOptions{{given.stream, given.threads},
                         given.disable_graphs == 0,
                         given.max_run_bytes,
                         given.has_seed != 0 ? std::optional(given.seed) : std::nullopt};
}

hvm_error* hvm_canceller_create(hvm_canceller** canceller) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(canceller, "canceller"));
    *canceller = new hvm_canceller;
    return absl::OkStatus();
  });
}

void hvm_canceller_free(hvm_canceller* canceller) { delete canceller; }

void hvm_canceller_cancel(const hvm_canceller* canceller) { canceller->cancellation.Request(); }

hvm_error* hvm_executor_create(const hvm_model* model, const hvm_executor_options* options,
                               hvm_executor** executor) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(vm::CheckModel(model));
    HVM_RETURN_IF_ERROR(CheckNotNull(executor, "executor"));
    HVM_ASSIGN_OR_RETURN(const vm::ExecutorOptions given, vm::ReadExecutorOptions(options));
    auto handle = std::make_unique<hvm_executor>();
    HVM_ASSIGN_OR_RETURN(handle->executor, vm::Executor::Create(model->model, given));
    *executor = handle.release();
    return absl::OkStatus();
  });
}

void hvm_executor_free(hvm_executor* executor) {
  if (executor != nullptr && executor->home.is_current()) delete executor;
}

hvm_error* hvm_executor_set_canceller(hvm_executor* executor, const hvm_canceller* canceller) {
  return Exclusively(executor, [&] {
    executor->executor->set_cancellation(vm::ReadCanceller(canceller));
    return absl::OkStatus();
  });
}

hvm_error* hvm_executor_output_shapes(hvm_executor* executor, const hvm_tensor* inputs,
                                      size_t input_count, hvm_tensors** outputs) {
  return Exclusively(executor, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(outputs, "outputs"));
    HVM_RETURN_IF_ERROR(vm::ReadTensors(inputs, input_count, executor->inputs));
    HVM_ASSIGN_OR_RETURN(std::vector<vm::OwnedTensor> shapes,
                         executor->executor->OutputShapes(executor->inputs));
    *outputs = vm::NewTensors(std::move(shapes));
    return absl::OkStatus();
  });
}

hvm_error* hvm_executor_run(hvm_executor* executor, const hvm_tensor* inputs, size_t input_count,
                            hvm_memory memory, hvm_tensors** outputs) {
  return Run(executor, inputs, input_count, memory, outputs, Waiting::kYes);
}

hvm_error* hvm_executor_run_into(hvm_executor* executor, const hvm_tensor* inputs,
                                 size_t input_count, const hvm_tensor* outputs,
                                 size_t output_count) {
  return RunInto(executor, inputs, input_count, outputs, output_count, Waiting::kYes);
}

hvm_error* hvm_executor_enqueue(hvm_executor* executor, const hvm_tensor* inputs,
                                size_t input_count, hvm_memory memory, hvm_tensors** outputs) {
  return Run(executor, inputs, input_count, memory, outputs, Waiting::kNo);
}

hvm_error* hvm_executor_enqueue_into(hvm_executor* executor, const hvm_tensor* inputs,
                                     size_t input_count, const hvm_tensor* outputs,
                                     size_t output_count) {
  return RunInto(executor, inputs, input_count, outputs, output_count, Waiting::kNo);
}

hvm_error* hvm_executor_wait(hvm_executor* executor) {
  return Exclusively(executor, [&]() -> absl::Status { return executor->executor->Wait(); });
}

hvm_error* hvm_executor_poll(hvm_executor* executor, int32_t* done) {
  return Exclusively(executor, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(done, "done"));
    // A device that has failed has nothing left to wait for.
    *done = 1;
    HVM_ASSIGN_OR_RETURN(const bool idle, executor->executor->IsIdle());
    *done = idle ? 1 : 0;
    return idle ? executor->executor->TakeKernelError() : absl::OkStatus();
  });
}

hvm_error* hvm_executor_needed_bytes(hvm_executor* executor, const hvm_tensor* inputs,
                                     size_t input_count, int64_t* bytes) {
  return Exclusively(executor, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(bytes, "bytes"));
    HVM_RETURN_IF_ERROR(vm::ReadTensors(inputs, input_count, executor->inputs));
    HVM_ASSIGN_OR_RETURN(*bytes, executor->executor->NeededBytes(executor->inputs));
    return absl::OkStatus();
  });
}

int64_t hvm_executor_held_bytes(const hvm_executor* executor) {
  return executor == nullptr ? 0 : executor->executor->held_bytes();
}

hvm_error* hvm_executor_warm_up(hvm_executor* executor, const hvm_tensor* inputs,
                                size_t input_count, hvm_memory memory) {
  return Exclusively(executor, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(vm::ReadTensors(inputs, input_count, executor->inputs));
    HVM_ASSIGN_OR_RETURN(const vm::MemoryKind kind, vm::ReadMemoryKind(memory));
    return executor->executor->WarmUp(executor->inputs, kind);
  });
}

hvm_error* hvm_executor_trim(hvm_executor* executor) {
  return Exclusively(executor, [&]() -> absl::Status { return executor->executor->Trim(); });
}
