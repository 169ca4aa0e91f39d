#include "vm/llm/step/device_runner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "schema/base/status.h"
#include "schema/step.h"
#include "vm/device/transfer.h"
#include "vm/errors.h"
#include "vm/executor/executor.h"
#include "vm/llm/state/pool.h"
#include "vm/llm/step/inputs.h"
#include "vm/llm/step/outputs.h"

namespace hvm::vm::llm {
namespace {

namespace decoder = schema::decoder;

constexpr Limits kGpuDefaults = {.sequences = 256, .step_tokens = 2048};
constexpr Limits kCpuDefaults = {.sequences = 32, .step_tokens = 512};
// However few sequences there are, a prompt is scored at least this many tokens a step.
constexpr int32_t kFewestLogitRows = 64;

// Few enough sizes that their graphs stay cached, and close enough that padding costs little.
int64_t BatchBucket(int64_t sequences) {
  if (sequences <= 8) return static_cast<int64_t>(std::bit_ceil<uint64_t>(sequences));
  return AlignUp(sequences, sequences <= 64 ? 8 : 32);
}

absl::StatusOr<Limits> ChooseStepLimits(const RunnerOptions& options, const Device& device) {
  const auto choose = [](const char* name, int32_t given, int32_t usual,
                         int32_t most) -> absl::StatusOr<int32_t> {
    if (given >= 0 && given <= most) return given == 0 ? usual : given;
    return Invalid("`", name, "` is ", given, "; give 1 to ", most, ", or 0 for the default");
  };
  Limits limits = device.is_host() ? kCpuDefaults : kGpuDefaults;
  HVM_ASSIGN_OR_RETURN(limits.sequences, choose("max_sequences", options.max_sequences,
                                                limits.sequences, decoder::kMaxSequences));
  HVM_ASSIGN_OR_RETURN(limits.step_tokens,
                       choose("max_step_tokens", options.max_step_tokens,
                              std::max(limits.step_tokens, limits.sequences), decoder::kMaxTokens));
  limits.sequences = std::min(limits.sequences, limits.step_tokens);
  return limits;
}

// One page of a pool, as the function declares it.
absl::StatusOr<OwnedTensor> PageOfPool(const schema::Signature& signature, size_t pool) {
  const std::string name = decoder::NameInPool(decoder::kKvCache, pool);
  const auto spec = std::ranges::find(signature.inputs, name, &schema::TensorSpec::name);
  if (spec == signature.inputs.end() || spec->shape.empty()) {
    return absl::DataLossError("the decoder has no KV cache '" + name + "'; compile it again");
  }
  OwnedTensor page = {name, spec->dtype, {}, nullptr, MemoryKind::kDevice};
  for (const schema::Dim& dim : spec->shape) page.shape.push_back(dim.size);
  page.shape[0] = 1;
  return page;
}

class DeviceRunner final : public Runner {
 public:
  DeviceRunner(std::shared_ptr<const Model> model, schema::LanguageModel description,
               const Limits& limits)
      : model_(std::move(model)),
        device_(model_->device()),
        description_(std::move(description)),
        outputs_(description_, device_.is_host()),
        limits_(limits) {}
  ~DeviceRunner() override {
    if (queue_ != nullptr) queue_->Synchronize().IgnoreError();
  }

  absl::Status Open(const RunnerOptions& options) {
    HVM_ASSIGN_OR_RETURN(queue_, device_.NewQueue({.threads = options.threads}));
    HVM_RETURN_IF_ERROR(AllocateSamplerState());
    // A prefill's shape seldom recurs, and its kernels are long enough to hide their launches.
    HVM_ASSIGN_OR_RETURN(prefill_.executor,
                         Executor::Create(model_, decoder::kPrefill, queue_, false));
    HVM_ASSIGN_OR_RETURN(decode_.executor,
                         Executor::Create(model_, decoder::kDecode, queue_, options.graphs));
    for (size_t pool = 0; pool < description_.pools.size(); ++pool) {
      HVM_ASSIGN_OR_RETURN(resident_.emplace_back(),
                           PageOfPool(decode_.executor->signature(), pool));
    }
    for (Function* function : {&prefill_, &decode_}) {
      HVM_ASSIGN_OR_RETURN(function->inputs, StepInputs::For(function->executor->signature(),
                                                             description_, resident_));
    }
    if (prefill_.inputs.Declares(decoder::kLogitRows)) {
      limits_.logit_rows = std::max(limits_.sequences, kFewestLogitRows);
    }
    const auto& functions = model_->program().functions;
    limits_.takes_masks = std::ranges::any_of(
        functions, [](const schema::Function& each) { return each.name == decoder::kSample; });
    HVM_RETURN_IF_ERROR(AllocateBuffers());
    return AllocatePools(options.cache_bytes);
  }

  const Limits& limits() const override { return limits_; }
  bool is_asynchronous() const override { return !device_.is_host(); }
  absl::Status CheckCanFollow(const Decoding& decoding) const override {
    return decode_.inputs.CheckCanFollow(decoding);
  }

  absl::Status Submit(const Step& step) override {
    Staging& staging = staging_[submitted_++ % staging_.size()];
    staging.counts.clear();
    for (const Row& row : step) {
      if (row.fills_counts) HVM_RETURN_IF_ERROR(FillCounts(row, staging));
    }
    const bool decodes =
        std::ranges::all_of(step, [](const Row& row) { return row.tokens.size() == 1; });
    Function& function = decodes ? decode_ : prefill_;
    int64_t sequences = std::ssize(step);
    if (decodes && !device_.is_host()) {
      sequences = std::min<int64_t>(BatchBucket(sequences), limits_.sequences);
    }
    const StepShape shape = function.inputs.ShapeOf(step, sequences);
    HVM_RETURN_IF_ERROR(Launch(function, step, shape, staging.inputs.get(), inputs_.get()));
    return IsMasked(step) ? absl::OkStatus() : Download(step, staging);
  }

  absl::Status Sample(const Step& step) override {
    if (masked_ == nullptr) HVM_RETURN_IF_ERROR(OpenMaskedSampler());
    const StepShape shape = masked_->function.inputs.ShapeOf(step, std::ssize(step));
    masked_->resident.back().shape[0] = shape.logit_rows;
    HVM_RETURN_IF_ERROR(
        Launch(masked_->function, step, shape, masked_->staged.get(), masked_->inputs.get()));
    return Download(step, staging_[(submitted_ - 1) % staging_.size()]);
  }

  absl::StatusOr<std::vector<Token>> Collect(const Step& step) override {
    const Staging& staging = staging_[collected_++ % staging_.size()];
    HVM_RETURN_IF_ERROR(staging.done->Wait());
    HVM_RETURN_IF_ERROR(prefill_.executor->TakeKernelError());
    HVM_RETURN_IF_ERROR(decode_.executor->TakeKernelError());
    return outputs_.Read(step, *reinterpret_cast<const Samples*>(staging.samples.get()),
                         reinterpret_cast<const float*>(staging.logits.get()));
  }

  absl::Status Discard() override {
    HVM_RETURN_IF_ERROR(queue_->Synchronize());
    prefill_.executor->TakeKernelError().IgnoreError();
    decode_.executor->TakeKernelError().IgnoreError();
    collected_ = submitted_;
    return absl::OkStatus();
  }

 private:
  // The host's end of a step's copies, in pinned memory so that they do not block.
  struct Staging {
    Memory inputs;
    Memory samples;
    Memory logits;
    int64_t logits_rows = 0;
    std::vector<std::vector<int32_t>> counts;  // Pageable, since few steps have any.
    std::unique_ptr<Event> done;
  };

  struct Function {
    std::unique_ptr<Executor> executor;
    StepInputs inputs;
  };

  // What "sample" needs. Each upload has been awaited before the next, so one block serves.
  struct MaskedSampler {
    std::vector<OwnedTensor> resident;  // The logits are last.
    Function function;
    Memory staged;
    Memory inputs;
  };

  // Of a row of logits, and of a row of counts.
  int64_t row_bytes() const { return description_.vocabulary * int64_t{sizeof(float)}; }

  absl::Status AllocateSamplerState() {
    HVM_ASSIGN_OR_RETURN(samples_, device_.Allocate(sizeof(Samples)));
    HVM_ASSIGN_OR_RETURN(counts_, device_.Allocate(limits_.sequences * row_bytes()));
    resident_ = {{decoder::kPreviousTokens,
                  DType::kI32,
                  {decoder::kMaxSequences},
                  samples_,
                  MemoryKind::kDevice},
                 {decoder::kTokenCounts,
                  DType::kI32,
                  {limits_.sequences, description_.vocabulary},
                  counts_,
                  MemoryKind::kDevice}};
    return absl::OkStatus();
  }

  absl::Status AllocateBuffers() {
    const StepShape largest = prefill_.inputs.LargestShape(limits_);
    const int64_t bytes =
        std::max(prefill_.inputs.BytesOf(largest), decode_.inputs.BytesOf(largest));
    for (Staging& staging : staging_) {
      HVM_ASSIGN_OR_RETURN(staging.inputs, device_.AllocatePinned(bytes));
      HVM_ASSIGN_OR_RETURN(staging.samples, device_.AllocatePinned(sizeof(Samples)));
      HVM_ASSIGN_OR_RETURN(staging.done, queue_->NewEvent());
    }
    HVM_ASSIGN_OR_RETURN(inputs_, device_.Allocate(bytes));
    HVM_ASSIGN_OR_RETURN(logits_, device_.Allocate(largest.logit_rows * row_bytes()));
    return absl::OkStatus();
  }

  absl::Status OpenMaskedSampler() {
    auto masked = std::make_unique<MaskedSampler>(MaskedSampler{resident_});
    masked->resident.push_back({decoder::kLogits,
                                DType::kF32,
                                {1, description_.vocabulary},
                                logits_,
                                MemoryKind::kDevice});
    auto& [executor, inputs] = masked->function;
    HVM_ASSIGN_OR_RETURN(executor, Executor::Create(model_, decoder::kSample, queue_, false));
    HVM_ASSIGN_OR_RETURN(inputs,
                         StepInputs::For(executor->signature(), description_, masked->resident));
    const int64_t bytes = inputs.BytesOf(inputs.LargestShape(limits_));
    HVM_ASSIGN_OR_RETURN(masked->staged, device_.AllocatePinned(bytes));
    HVM_ASSIGN_OR_RETURN(masked->inputs, device_.Allocate(bytes));
    masked_ = std::move(masked);
    return absl::OkStatus();
  }

  // Every pool's tensor is a view of the same pages.
  absl::Status AllocatePools(int64_t budget) {
    const std::span pools = std::span(resident_).last(description_.pools.size());
    const int64_t page_bytes = pools.front().view().bytes();
    const auto differs = [&](const OwnedTensor& pool) { return pool.view().bytes() != page_bytes; };
    if (page_bytes == 0 || std::ranges::any_of(pools, differs)) {
      return absl::DataLossError("the decoder's pages are not of one size; compile it again");
    }
    const Pools kinds = NewPools(description_);
    int64_t most_pages = INT32_MAX / description_.page_size;
    if (budget == 0) {
      HVM_ASSIGN_OR_RETURN(const int64_t free_bytes, device_.FreeBytes());
      budget = free_bytes / 2;
      const int64_t each = MostPages(kinds, description_.context_length, limits_.step_tokens) +
                           RecurrentPool(description_).MostUsefulPages();
      most_pages = std::min(most_pages, limits_.sequences * each);
    }
    const int64_t fewest = std::ssize(kinds) + RecurrentPool(description_).MostPages();
    if (budget / page_bytes < fewest) {
      return Invalid("the KV cache's budget is ", budget, " bytes, but one page of ",
                     description_.page_size, " tokens for every layer takes ", page_bytes * fewest,
                     "; raise the budget");
    }
    limits_.pages = static_cast<int32_t>(std::min(budget / page_bytes, most_pages));
    for (OwnedTensor& pool : pools) pool.shape[0] = limits_.pages;
    HVM_RETURN_IF_ERROR(
        Prefixed("the KV cache's budget is too large", AllocateData(device_, pools.front())));
    for (OwnedTensor& pool : pools.subspan(1)) pool.data = pools.front().data;
    return absl::OkStatus();
  }

  absl::Status FillCounts(const Row& row, Staging& staging) {
    const std::span<const int32_t> tokens = row.sequence->tokens;
    std::vector<int32_t>& counts = staging.counts.emplace_back(description_.vocabulary);
    for (const int32_t token : tokens.first(row.sequence->prompt_length)) counts[token] = 1;
    for (const int32_t token : tokens.subspan(row.sequence->prompt_length)) counts[token] += 2;
    return queue_->Copy({counts_.get() + row.count_row * row_bytes(),
                         reinterpret_cast<const std::byte*>(counts.data()), row_bytes()});
  }

  // Uploads the function's inputs, through `staged`, to `block`.
  absl::Status Launch(Function& function, const Step& step, const StepShape& shape,
                      std::byte* staged, std::byte* block) {
    const auto inputs = function.inputs.Write(step, shape, staged, block);
    HVM_RETURN_IF_ERROR(queue_->Copy({block, staged, function.inputs.BytesOf(shape)}));
    const auto view = [](const char* name, DType dtype, std::span<const int64_t> dims,
                         std::byte* data) {
      return TensorView{name, dtype, dims, nullptr, data, MemoryKind::kDevice};
    };
    const std::array<int64_t, 1> rows = {shape.logit_rows};
    const std::array<int64_t, 2> logits = {shape.logit_rows, description_.vocabulary};
    const std::array outputs = {view(decoder::kNextTokens, DType::kI32, rows, samples_.get()),
                                view(decoder::kLogProbabilities, DType::kF32, rows,
                                     samples_.get() + offsetof(Samples, log_probabilities)),
                                view(decoder::kLogits, DType::kF32, logits, logits_.get())};
    const bool takes_logits = function.inputs.Declares(decoder::kTokenMasks);
    const std::span given = std::span(outputs).first(takes_logits ? 2 : 3);
    return function.executor->Enqueue(inputs, {.given = given, .may_overwrite_inputs = true});
  }

  absl::Status Download(const Step& step, Staging& staging) {
    int64_t wanted = 0;
    for (const Row& row : step) wanted += outputs_.NeedsLogits(row) ? row.reports : 0;
    if (wanted > staging.logits_rows) {
      HVM_ASSIGN_OR_RETURN(staging.logits,
                           device_.AllocatePinned(BatchBucket(wanted) * row_bytes()));
      staging.logits_rows = BatchBucket(wanted);
    }
    std::byte* to = staging.logits.get();
    int64_t rows = 0;
    for (const Row& row : step) {
      if (outputs_.NeedsLogits(row)) {
        const int64_t bytes = row.reports * row_bytes();
        HVM_RETURN_IF_ERROR(queue_->Copy({to, logits_.get() + rows * row_bytes(), bytes}));
        to += bytes;
      }
      rows += row.logit_rows();
    }
    const size_t bytes = offsetof(Samples, log_probabilities) + rows * sizeof(float);
    HVM_RETURN_IF_ERROR(
        queue_->Copy({staging.samples.get(), samples_.get(), static_cast<int64_t>(bytes)}));
    return staging.done->Record();
  }

  const std::shared_ptr<const Model> model_;
  const Device& device_;
  const schema::LanguageModel description_;
  const StepOutputs outputs_;
  Limits limits_;

  std::shared_ptr<Queue> queue_;
  std::vector<OwnedTensor> resident_;  // The inputs that stay on the device. The pools are last.
  Function prefill_;
  Function decode_;
  std::unique_ptr<MaskedSampler> masked_;  // Null until a request has a constraint.
  // On the device. The queue works in order, so one of each serves every step.
  Memory counts_;
  Memory inputs_;
  Memory samples_;
  Memory logits_;
  std::array<Staging, 2> staging_;
  size_t submitted_ = 0;
  size_t collected_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> NewDeviceRunner(std::shared_ptr<const Model> model,
                                                        const schema::LanguageModel& description,
                                                        const RunnerOptions& options) {
  HVM_ASSIGN_OR_RETURN(const Limits limits, ChooseStepLimits(options, model->device()));
  auto runner = std::make_unique<DeviceRunner>(std::move(model), description, limits);
  HVM_RETURN_IF_ERROR(runner->Open(options));
  return runner;
}

}  // namespace hvm::vm::llm
