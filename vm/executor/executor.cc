#include "vm/executor/executor.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "schema/base/status.h"
#include "vm/errors.h"

namespace hvm::vm {
namespace {

int64_t AddOutputBytes(int64_t total, const schema::Signature& signature, const Region& region) {
  for (const OutputShape& shape : region.outputs) {
    const DType dtype = signature.outputs[shape.output].dtype;
    const int64_t bytes = DenseBytes(dtype, region.DimsOf(shape)).value_or(kMaxBytes);
    total = std::min(total + bytes, kMaxBytes);
  }
  return total;
}

// Dense, in the kind of memory that `tensor` names.
absl::StatusOr<Memory> ZerosLike(const Model& model, TensorView tensor) {
  HVM_ASSIGN_OR_RETURN(Memory zeros, AllocateOnHost(tensor.bytes()));
  std::memset(zeros.get(), 0, tensor.bytes());
  if (tensor.memory == MemoryKind::kHost || model.device().is_host()) return zeros;
  tensor = {tensor.name, tensor.dtype, tensor.shape, nullptr, zeros.get()};
  HVM_ASSIGN_OR_RETURN(const std::vector<OwnedTensor> copy,
                       model.Copy({&tensor, 1}, MemoryKind::kDevice));
  return copy.front().data;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(std::shared_ptr<const Model> model,
                                                           const ExecutorOptions& options) {
  const schema::Function& entry = model->program().functions.front();
  if (std::ranges::any_of(entry.signature.inputs, &schema::TensorSpec::is_state)) {
    return Invalid("the model generates text and keeps a KV cache; run it with a Generator");
  }
  HVM_ASSIGN_OR_RETURN(std::unique_ptr<Queue> queue, model->device().NewQueue(options.queue));
  std::random_device entropy;
  const uint64_t seed = options.seed.value_or(std::uniform_int_distribution<uint64_t>()(entropy));
  return Create(std::move(model), entry.name, std::move(queue), options.graphs,
                options.max_run_bytes, seed);
}

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(std::shared_ptr<const Model> model,
                                                           const std::string& function,
                                                           std::shared_ptr<Queue> queue,
                                                           bool graphs, int64_t max_run_bytes,
                                                           uint64_t seed) {
  const std::vector<schema::Function>& functions = model->program().functions;
  const auto found = std::ranges::find(functions, function, &schema::Function::name);
  if (found == functions.end() || found->parameter_count != 0 || !found->results.empty()) {
    return absl::DataLossError("the model has no entry '" + function + "'; compile it again");
  }
  const Device& device = model->device();
  Resources resources = {.queue = std::move(queue)};
  const Growth growth = max_run_bytes > 0 ? Growth::kExact : Growth::kGenerous;
  HVM_ASSIGN_OR_RETURN(resources.arena, device.NewArena(growth));
  HVM_ASSIGN_OR_RETURN(resources.staging, device.NewArena(growth));
  HVM_ASSIGN_OR_RETURN(resources.status, device.NewStatusWord(seed));
  return std::unique_ptr<Executor>(
      new Executor(std::move(model), *found, std::move(resources), graphs, max_run_bytes));
}

Executor::Executor(std::shared_ptr<const Model> model, const schema::Function& function,
                   Resources resources, bool graphs, int64_t max_run_bytes)
    : model_(std::move(model)),
      function_(function),
      resources_(std::move(resources)),
      graphs_(graphs),
      bindings_(*model_, signature(), *resources_.queue, *resources_.arena, *resources_.staging,
                resources_.status.get()),
      interpreter_(model_->program(), function, model_->device().weights(),
                   model_->device().multiprocessors()),
      max_run_bytes_(max_run_bytes) {}

Executor::~Executor() { resources_.queue->Synchronize().IgnoreError(); }

absl::StatusOr<Pause> Executor::Resume(RegionNotes* notes) {
  HVM_RETURN_IF_ERROR(cancellation_.Check());
  return interpreter_.Resume(notes);
}

absl::Status Executor::Answer(const Pause& pause) {
  if (pause.reason == Pause::Reason::kRead) {
    HVM_ASSIGN_OR_RETURN(const int64_t value, Read(pause));
    interpreter_.Supply(value);
    return absl::OkStatus();
  }
  // What a GPU has been given cannot be taken back, so a long loop stays within a region of it.
  return cancellation_.is_possible() ? resources_.queue->Synchronize() : absl::OkStatus();
}

absl::StatusOr<Executor::Forecast> Executor::Foresee(std::span<const TensorView> inputs) {
  HVM_RETURN_IF_ERROR(bindings_.SetInputs(inputs));
  Forecast forecast;
  forecast.outputs.resize(signature().outputs.size());
  interpreter_.Start(bindings_.inputs());
  const Region& region = interpreter_.region();
  Pause pause;
  do {
    HVM_ASSIGN_OR_RETURN(pause, Resume());
    for (const OutputShape& shape : region.outputs) {
      const std::span<const int64_t> dims = region.DimsOf(shape);
      const schema::TensorSpec& spec = signature().outputs[shape.output];
      forecast.outputs[shape.output] = {spec.name, spec.dtype, {dims.begin(), dims.end()}};
    }
    forecast.output_bytes = AddOutputBytes(forecast.output_bytes, signature(), region);
  } while (pause.reason == Pause::Reason::kFull);
  forecast.arena_bytes = region.arena_bytes;
  forecast.is_complete = pause.reason == Pause::Reason::kReturned;
  return forecast;
}

absl::StatusOr<std::vector<OwnedTensor>> Executor::OutputShapes(
    std::span<const TensorView> inputs) {
  HVM_ASSIGN_OR_RETURN(Forecast forecast, Foresee(inputs));
  std::vector<OwnedTensor> outputs;
  for (std::optional<OwnedTensor>& output : forecast.outputs) {
    if (!output) {
      return Invalid("the shape of output '", signature().outputs[outputs.size()].name,
                     "' depends on the data; run the model and let it make the outputs");
    }
    outputs.push_back(*std::move(output));
  }
  return outputs;
}

absl::StatusOr<int64_t> Executor::NeededBytes(std::span<const TensorView> inputs) {
  HVM_ASSIGN_OR_RETURN(const Forecast forecast, Foresee(inputs));
  if (!forecast.is_complete) {
    return Invalid(
        "the model's course depends on its data, and so may its memory; warm up an executor with "
        "real inputs and ask what it holds");
  }
  return forecast.arena_bytes + forecast.output_bytes;
}

absl::Status Executor::WarmUp(std::span<const TensorView> inputs, MemoryKind memory) {
  // A shape that would be refused must not take memory for its zeros first.
  HVM_ASSIGN_OR_RETURN(const Forecast forecast, Foresee(inputs));
  if (max_run_bytes_ > 0) {
    HVM_RETURN_IF_ERROR(CheckBudget(forecast.arena_bytes, forecast.output_bytes));
  }
  std::vector<TensorView> filled(inputs.begin(), inputs.end());
  std::vector<Memory> zeros;
  for (TensorView& input : filled) {
    if (input.data != nullptr) continue;
    HVM_ASSIGN_OR_RETURN(Memory data, ZerosLike(*model_, input));
    input.strides = nullptr;
    input.data = zeros.emplace_back(std::move(data)).get();
  }
  // The first run takes the memory, and the second makes the graphs.
  const int runs = graphs_ && !model_->device().is_host() ? 2 : 1;
  for (int run = 0; run < runs; ++run) {
    std::vector<OwnedTensor> outputs;
    HVM_RETURN_IF_ERROR(Run(filled, {.created = &outputs, .memory = memory}));
  }
  return absl::OkStatus();
}

absl::Status Executor::Trim() {
  HVM_RETURN_IF_ERROR(FreeMemory());
  cache_ = {};
  return absl::OkStatus();
}

// A graph's copies may keep hold of the memory that was mapped when it was made.
absl::Status Executor::FreeMemory() {
  HVM_RETURN_IF_ERROR(resources_.queue->Synchronize());
  cache_.DropGraphs();
  HVM_RETURN_IF_ERROR(resources_.arena->Empty());
  HVM_RETURN_IF_ERROR(bindings_.FreeStaging());
  most_arena_bytes_ = most_output_bytes_ = 0;
  return absl::OkStatus();
}

absl::Status Executor::Run(std::span<const TensorView> inputs, const Destination& destination) {
  const absl::Status status = Enqueue(inputs, destination);
  if (status.ok()) return Wait();
  if (status == unreported_error_) return TakeKernelError();
  return status;
}

absl::Status Executor::Enqueue(std::span<const TensorView> inputs, const Destination& destination) {
  HVM_RETURN_IF_ERROR(bindings_.SetInputs(inputs));
  HVM_RETURN_IF_ERROR(bindings_.SetDestination(destination));
  HVM_RETURN_IF_ERROR(cancellation_.Check());
  run_has_begun_ = false;
  output_bytes_ = 0;
  // The outputs may be freed next. An exception comes this way too.
  absl::Cleanup abandon = [this] {
    if (!run_has_begun_) return;
    resources_.queue->Synchronize().IgnoreError();
    TakeStatusWord().IgnoreError();
  };
  Watcher* watcher = model_->watcher();
  HVM_RETURN_IF_ERROR(watcher == nullptr ? SubmitRegions() : SubmitToWatcher(*watcher));
  HVM_RETURN_IF_ERROR(bindings_.CopyOutputs());
  std::move(abandon).Cancel();
  has_unreported_runs_ = true;
  return absl::OkStatus();
}

absl::Status Executor::Wait() {
  HVM_RETURN_IF_ERROR(resources_.queue->Synchronize());
  return TakeKernelError();
}

absl::Status Executor::TakeKernelError() {
  has_unreported_runs_ = false;
  absl::Status status = std::exchange(unreported_error_, {});
  status.Update(TakeStatusWord());
  return status;
}

// The word does not say whose error it holds. So while earlier runs are unreported, one that is
// found in the middle of a later run counts against them as well.
absl::Status Executor::TakeStatusWord() {
  const int32_t code = *resources_.status;
  if (code == 0) return absl::OkStatus();
  *resources_.status = 0;
  const std::vector<std::string>& messages = model_->program().messages;
  const absl::Status error =
      code < 0 || code > std::ssize(messages)
          ? absl::InternalError(absl::StrCat("a kernel reported the unknown error ", code))
          : Invalid(messages[code - 1]);
  if (has_unreported_runs_) unreported_error_.Update(error);
  return error;
}

absl::Status Executor::SubmitRegions() {
  if (CachedRegion* run = cache_.FindRun(bindings_.input_dims())) return Submit(*run);

  interpreter_.Start(bindings_.inputs());
  HVM_ASSIGN_OR_RETURN(Pause pause, Resume());
  if (pause.reason == Pause::Reason::kReturned) {
    return Submit(cache_.AddRun(bindings_.input_dims(), interpreter_.region()));
  }
  while (true) {
    HVM_RETURN_IF_ERROR(Submit(cache_.FindOrAddPart(interpreter_.region())));
    if (pause.reason == Pause::Reason::kReturned) return absl::OkStatus();
    HVM_RETURN_IF_ERROR(Answer(pause));
    HVM_ASSIGN_OR_RETURN(pause, Resume());
  }
}

absl::Status Executor::SubmitToWatcher(Watcher& watcher) {
  interpreter_.Start(bindings_.inputs());
  RegionNotes notes;
  for (bool is_first = true;; is_first = false) {
    HVM_ASSIGN_OR_RETURN(const Pause pause, Resume(&notes));
    HVM_RETURN_IF_ERROR(Place(interpreter_.region()));
    HVM_RETURN_IF_ERROR(
        watcher.Run({model_->device(), *resources_.queue, function_, bindings_.inputs(),
                     interpreter_.region(), notes, bindings_.bases(), is_first}));
    if (pause.reason == Pause::Reason::kReturned) return absl::OkStatus();
    HVM_RETURN_IF_ERROR(Answer(pause));
  }
}

absl::Status Executor::Place(const Region& region) {
  if (max_run_bytes_ > 0) HVM_RETURN_IF_ERROR(KeepToBudget(region));
  for (const OutputShape& shape : region.outputs) {
    HVM_RETURN_IF_ERROR(bindings_.PlaceOutput(shape.output, region.DimsOf(shape)));
  }
  // A kernel that clamps an index into an empty tensor reads its first address, so one must exist.
  HVM_RETURN_IF_ERROR(resources_.arena->Grow(region.arena_bytes + kArenaAlignment));
  return std::exchange(run_has_begun_, true) ? absl::OkStatus() : bindings_.PlaceInputs();
}

absl::Status Executor::Submit(CachedRegion& cached) {
  const Region& region = cached.region;
  HVM_RETURN_IF_ERROR(Place(region));
  if (graphs_ && cached.has_run && cached.graph == nullptr) {
    HVM_ASSIGN_OR_RETURN(cached.graph, resources_.queue->Capture(region, bindings_.bases()));
  }
  if (cached.graph != nullptr) return cached.graph->Launch(bindings_.bases());
  HVM_RETURN_IF_ERROR(resources_.queue->RunUnless(cancellation_, region, bindings_.bases()));
  cached.has_run = true;
  return absl::OkStatus();
}

absl::Status Executor::KeepToBudget(const Region& region) {
  output_bytes_ = AddOutputBytes(output_bytes_, signature(), region);
  HVM_RETURN_IF_ERROR(CheckBudget(region.arena_bytes, output_bytes_));
  // Runs that each fit may not fit together, if one has a large arena and another large outputs.
  const int64_t together =
      std::max(most_arena_bytes_, region.arena_bytes) + std::max(most_output_bytes_, output_bytes_);
  if (together > max_run_bytes_ && !run_has_begun_) HVM_RETURN_IF_ERROR(FreeMemory());
  most_arena_bytes_ = std::max(most_arena_bytes_, region.arena_bytes);
  most_output_bytes_ = std::max(most_output_bytes_, output_bytes_);
  return absl::OkStatus();
}

absl::Status Executor::CheckBudget(int64_t arena_bytes, int64_t output_bytes) const {
  if (arena_bytes <= max_run_bytes_ - output_bytes) return absl::OkStatus();
  return OutOfMemory("this run needs ", arena_bytes, " bytes of working memory and ", output_bytes,
                     " for its outputs, but its budget is ", max_run_bytes_,
                     "; give smaller inputs, or raise the budget");
}

absl::StatusOr<int64_t> Executor::Read(const Pause& pause) {
  const int bytes = ByteSize(pause.dtype);
  uint64_t bits = 0;
  HVM_RETURN_IF_ERROR(resources_.queue->Copy(
      {reinterpret_cast<std::byte*>(&bits),
       reinterpret_cast<const std::byte*>(pause.source.Resolve(bindings_.bases())), bytes}));
  // A value that follows from a kernel's error must not steer the run.
  HVM_RETURN_IF_ERROR(resources_.queue->Synchronize());
  HVM_RETURN_IF_ERROR(TakeStatusWord());
  has_unreported_runs_ = false;
  if (pause.dtype == DType::kBool) return bits != 0 ? 1 : 0;
  if (IsSigned(pause.dtype)) {
    const int unused = 64 - 8 * bytes;
    return static_cast<int64_t>(bits << unused) >> unused;
  }
  if (!std::in_range<int64_t>(bits)) {
    return Invalid("the model uses ", bits, " as a size or a count, which is too large");
  }
  return static_cast<int64_t>(bits);
}

}  // namespace hvm::vm
