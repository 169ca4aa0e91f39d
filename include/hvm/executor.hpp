// Executors in the C++ interface. Include hvm/hvm.hpp.
#ifndef HVM_EXECUTOR_HPP_
#define HVM_EXECUTOR_HPP_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "hvm/handle.hpp"
#include "hvm/hvm.h"
#include "hvm/model.hpp"
#include "hvm/tensors.hpp"

namespace hvm {
inline namespace v1 {

struct ExecutorOptions {
  void* stream = nullptr;
  int threads = 0;
  bool graphs = true;
  int64_t max_run_bytes = 0;
  std::optional<uint64_t> seed = std::nullopt;
};

namespace detail {

inline hvm_executor_options View(const ExecutorOptions& options) {
  return {sizeof(hvm_executor_options), options.stream,        options.threads,
          options.graphs ? 0 : 1,       options.max_run_bytes, options.seed.value_or(0),
          options.seed ? 1 : 0};
}

// The C structs of an executor's arguments, kept so that a run need not allocate them.
struct Views {
  std::mutex mutex;
  std::vector<hvm_tensor> inputs;
  std::vector<hvm_tensor> outputs;
};

// One call's use of the views.
class Arguments {
 public:
  explicit Arguments(Views& views) : views_(views), lock_(views.mutex, std::try_to_lock) {
    if (lock_) return;
    throw Error(HVM_ERROR_INVALID_ARGUMENT,
                "another thread is using this executor; make one for each thread");
  }

  const hvm_tensor* Inputs(const std::vector<Tensor>& all) { return View(all, views_.inputs); }
  const hvm_tensor* Outputs(const std::vector<Tensor>& all) { return View(all, views_.outputs); }

 private:
  Views& views_;
  std::unique_lock<std::mutex> lock_;
};

}  // namespace detail

// Stops one job, from any thread. It stays cancelled.
class Canceller {
 public:
  Canceller() {
    hvm_canceller* handle = nullptr;
    detail::Check(hvm_canceller_create(&handle));
    handle_.reset(handle);
  }

  hvm_canceller* handle() const { return handle_.get(); }

  void Cancel() const { hvm_canceller_cancel(handle()); }

 private:
  detail::Handle<hvm_canceller> handle_;
};

// For one thread at a time.
class Executor {
 public:
  explicit Executor(const Model& model, const ExecutorOptions& options = {}) {
    const hvm_executor_options raw = detail::View(options);
    hvm_executor* handle = nullptr;
    detail::Check(hvm_executor_create(model.handle(), &raw, &handle));
    handle_.reset(handle);
  }

  hvm_executor* handle() const { return handle_.get(); }

  // Later calls heed it, or none if it is null. It may be destroyed at any time.
  void SetCanceller(const Canceller* canceller) const {
    detail::Check(hvm_executor_set_canceller(handle(), canceller ? canceller->handle() : nullptr));
  }

  // The outputs' names, types and shapes, with no data.
  Tensors OutputShapes(const std::vector<Tensor>& inputs) const {
    detail::Arguments call(*views_);
    hvm_tensors* outputs = nullptr;
    detail::Check(
        hvm_executor_output_shapes(handle(), call.Inputs(inputs), inputs.size(), &outputs));
    return Tensors(outputs);
  }

  Tensors Run(const std::vector<Tensor>& inputs, hvm_memory memory = HVM_HOST) const {
    detail::Arguments call(*views_);
    hvm_tensors* outputs = nullptr;
    detail::Check(hvm_executor_run(handle(), call.Inputs(inputs), inputs.size(), memory, &outputs));
    return Tensors(outputs);
  }

  void RunInto(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const {
    detail::Arguments call(*views_);
    detail::Check(hvm_executor_run_into(handle(), call.Inputs(inputs), inputs.size(),
                                        call.Outputs(outputs), outputs.size()));
  }

  [[nodiscard]] Tensors Enqueue(const std::vector<Tensor>& inputs, hvm_memory memory) const {
    detail::Arguments call(*views_);
    hvm_tensors* outputs = nullptr;
    detail::Check(
        hvm_executor_enqueue(handle(), call.Inputs(inputs), inputs.size(), memory, &outputs));
    return Tensors(outputs);
  }

  void EnqueueInto(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const {
    detail::Arguments call(*views_);
    detail::Check(hvm_executor_enqueue_into(handle(), call.Inputs(inputs), inputs.size(),
                                            call.Outputs(outputs), outputs.size()));
  }

  void Wait() const { detail::Check(hvm_executor_wait(handle())); }

  // Whether all enqueued runs are over.
  bool Poll() const {
    int32_t done = 0;
    detail::Check(hvm_executor_poll(handle(), &done));
    return done != 0;
  }

  // The working memory and outputs of a run on inputs like these, whose data is ignored.
  int64_t NeededBytes(const std::vector<Tensor>& inputs) const {
    detail::Arguments call(*views_);
    int64_t bytes = 0;
    detail::Check(hvm_executor_needed_bytes(handle(), call.Inputs(inputs), inputs.size(), &bytes));
    return bytes;
  }

  int64_t held_bytes() const { return hvm_executor_held_bytes(handle()); }

  // An input with no data is taken as zeros.
  void WarmUp(const std::vector<Tensor>& inputs, hvm_memory memory = HVM_HOST) const {
    detail::Arguments call(*views_);
    detail::Check(hvm_executor_warm_up(handle(), call.Inputs(inputs), inputs.size(), memory));
  }

  void Trim() const { detail::Check(hvm_executor_trim(handle())); }

 private:
  detail::Handle<hvm_executor> handle_;
  std::unique_ptr<detail::Views> views_ = std::make_unique<detail::Views>();
};

}  // namespace v1
}  // namespace hvm

#endif  // HVM_EXECUTOR_HPP_
