#include "vm/llm/step/device_runner.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>
#include <vector>

#include "schema/base/status.h"
#include "vm/device/transfer.h"
#include "vm/errors.h"
#include "vm/executor/executor.h"
#include "vm/llm/sampling/alternatives.h"
#include "vm/llm/step/inputs.h"

namespace hvm::vm::llm {
namespace {

namespace decoder = schema::decoder;

constexpr Limits kGpuDefaults = {.sequences = 256, .step_tokens = 2048};
constexpr Limits kCpuDefaults = {.sequences = 32, .step_tokens = 512};
constexpr int64_t kNarrowestTableTokens = 256;

// A step's small outputs, which one copy downloads.
struct Samples {
  std::array<int32_t, decoder::kMaxSequences> tokens;
  std::array<float, decoder::kMaxSequences> log_probabilities;
};

int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Few enough sizes that their graphs stay cached, and close enough that padding costs little.
int64_t BatchBucket(int64_t sequences) {
  if (sequences <= 8) return static_cast<int64_t>(std::bit_ceil<uint64_t>(sequences));
  return AlignUp(sequences, sequences <= 64 ? 8 : 32);
}

bool NeedsLogits(const Row& row) {
  const Decoding& decoding = row.sequence->decoding;
  return row.samples && (decoding.logits || decoding.alternatives > 0 || row.given());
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

class DeviceRunner final : public Runner {
 public:
  DeviceRunner(std::shared_ptr<const Model> model, const schema::LanguageModel& description,
               const Limits& limits)
      : model_(std::move(model)),
        device_(model_->device()),
        page_size_(description.page_size),
        vocabulary_(description.vocabulary),
        context_pages_(CeilDiv(description.context_length, page_size_)),
        limits_(limits) {}
  ~DeviceRunner() override {
    if (queue_ != nullptr) queue_->Synchronize().IgnoreError();
  }

  absl::Status Open(const RunnerOptions& options) {
    HVM_ASSIGN_OR_RETURN(queue_, device_.NewQueue({.threads = options.threads}));
    // A prefill's shape seldom recurs, and its kernels are long enough to hide their launches.
    HVM_ASSIGN_OR_RETURN(prefill_, Executor::Create(model_, decoder::kPrefill, queue_, false));
    HVM_ASSIGN_OR_RETURN(decode_,
                         Executor::Create(model_, decoder::kDecode, queue_, options.graphs));
    HVM_RETURN_IF_ERROR(AllocateBuffers());
    return AllocateCache(options.cache_bytes);
  }

  const Limits& limits() const override { return limits_; }
  bool is_asynchronous() const override { return !device_.is_host(); }

  absl::Status Submit(const Step& step) override {
    Staging& staging = staging_[submitted_++ % staging_.size()];
    staging.counts.clear();
    for (const Row& row : step) {
      if (row.fills_counts) HVM_RETURN_IF_ERROR(FillCounts(row, staging));
    }
    const StepShape shape = ShapeOf(step);
    const StepInputs inputs(shape);
    inputs.Write(step, page_size_, staging.inputs.get());
    HVM_RETURN_IF_ERROR(queue_->Copy({inputs_.get(), staging.inputs.get(), inputs.bytes()}));
    HVM_RETURN_IF_ERROR(Launch(inputs, shape));
    HVM_RETURN_IF_ERROR(Download(step, staging));
    return staging.done->Record();
  }

  absl::StatusOr<std::vector<Token>> Collect(const Step& step) override {
    const Staging& staging = staging_[collected_++ % staging_.size()];
    HVM_RETURN_IF_ERROR(staging.done->Wait());
    HVM_RETURN_IF_ERROR(prefill_->TakeKernelError());
    HVM_RETURN_IF_ERROR(decode_->TakeKernelError());
    const auto& samples = *reinterpret_cast<const Samples*>(staging.samples.get());
    const auto* logits = reinterpret_cast<const float*>(staging.logits.get());
    std::vector<Token> tokens;
    for (size_t i = 0; i < step.size(); ++i) {
      Token& token = tokens.emplace_back(Token{samples.tokens[i], samples.log_probabilities[i]});
      // The host uses the id as an index.
      if (step[i].samples && (token.id < 0 || token.id >= vocabulary_)) {
        return absl::DataLossError(absl::StrCat("the decoder chose the id ", token.id,
                                                ", but its ids are 0 to ", vocabulary_ - 1,
                                                "; compile it again"));
      }
      if (!NeedsLogits(step[i])) continue;
      const Decoding& decoding = step[i].sequence->decoding;
      const std::span row(logits, vocabulary_);
      if (const auto given = step[i].given()) token = {*given, row[*given] - LogSumExp(row)};
      if (decoding.logits) token.logits.assign(row.begin(), row.end());
      if (decoding.alternatives > 0) FindAlternatives(row, decoding.alternatives, token);
      logits += vocabulary_;
    }
    return tokens;
  }

  absl::Status Discard() override {
    HVM_RETURN_IF_ERROR(queue_->Synchronize());
    prefill_->TakeKernelError().IgnoreError();
    decode_->TakeKernelError().IgnoreError();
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

  // Of a row of logits, and of a row of counts.
  int64_t row_bytes() const { return vocabulary_ * int64_t{sizeof(float)}; }

  absl::Status AllocateBuffers() {
    const StepInputs largest({limits_.step_tokens, limits_.sequences, context_pages_});
    for (Staging& staging : staging_) {
      HVM_ASSIGN_OR_RETURN(staging.inputs, device_.AllocatePinned(largest.bytes()));
      HVM_ASSIGN_OR_RETURN(staging.samples, device_.AllocatePinned(sizeof(Samples)));
      HVM_ASSIGN_OR_RETURN(staging.done, queue_->NewEvent());
    }
    HVM_ASSIGN_OR_RETURN(inputs_, device_.Allocate(largest.bytes()));
    HVM_ASSIGN_OR_RETURN(samples_, device_.Allocate(sizeof(Samples)));
    HVM_ASSIGN_OR_RETURN(logits_, device_.Allocate(limits_.sequences * row_bytes()));
    counts_ = {decoder::kTokenCounts,
               DType::kI32,
               {limits_.sequences, vocabulary_},
               nullptr,
               MemoryKind::kDevice};
    return AllocateData(device_, counts_);
  }

  absl::Status AllocateCache(int64_t budget) {
    const std::vector<schema::TensorSpec>& inputs = decode_->signature().inputs;
    const auto spec = std::ranges::find(inputs, decoder::kKvCache, &schema::TensorSpec::name);
    if (spec == inputs.end() || spec->shape.empty()) {
      return absl::DataLossError("the decoder has no KV cache; compile it again");
    }
    cache_ = {decoder::kKvCache, spec->dtype, {}, nullptr, MemoryKind::kDevice};
    for (const schema::Dim& dim : spec->shape) cache_.shape.push_back(dim.size);
    cache_.shape[0] = 1;
    const int64_t page_bytes = std::max<int64_t>(cache_.view().bytes(), 1);

    int64_t most_pages = INT32_MAX / page_size_;
    if (budget == 0) {
      HVM_ASSIGN_OR_RETURN(const int64_t free_bytes, device_.FreeBytes());
      budget = free_bytes / 2;
      most_pages = std::min(most_pages, limits_.sequences * context_pages_);
    }
    if (budget < page_bytes) {
      return Invalid("the KV cache's budget is ", budget, " bytes, but one page of ", page_size_,
                     " tokens takes ", page_bytes, "; raise the budget");
    }
    limits_.pages = static_cast<int32_t>(std::min(budget / page_bytes, most_pages));
    cache_.shape[0] = limits_.pages;
    return Prefixed("the KV cache's budget is too large", AllocateData(device_, cache_));
  }

  StepShape ShapeOf(const Step& step) const {
    StepShape shape = {0, std::ssize(step), CeilDiv(kNarrowestTableTokens, page_size_)};
    for (const Row& row : step) {
      shape.tokens += std::ssize(row.tokens);
      while (shape.width < std::ssize(row.pages)) shape.width *= 2;
    }
    shape.width = std::min(shape.width, context_pages_);
    if (shape.tokens == shape.sequences && !device_.is_host()) {
      shape.sequences = std::min<int64_t>(BatchBucket(shape.sequences), limits_.sequences);
      shape.tokens = shape.sequences;
    }
    return shape;
  }

  absl::Status FillCounts(const Row& row, Staging& staging) {
    const std::span<const int32_t> tokens = row.sequence->tokens;
    std::vector<int32_t>& counts = staging.counts.emplace_back(vocabulary_);
    for (const int32_t token : tokens.first(row.sequence->prompt_length)) counts[token] = 1;
    for (const int32_t token : tokens.subspan(row.sequence->prompt_length)) counts[token] += 2;
    return queue_->Copy({counts_.data.get() + row.count_row * row_bytes(),
                         reinterpret_cast<const std::byte*>(counts.data()), row_bytes()});
  }

  absl::Status Launch(const StepInputs& packed, const StepShape& shape) {
    const auto view = [](const char* name, DType dtype, std::span<const int64_t> dims,
                         std::byte* data) {
      return TensorView{name, dtype, dims, nullptr, data, MemoryKind::kDevice};
    };
    const std::array<int64_t, 1> previous = {decoder::kMaxSequences};
    std::vector<TensorView> inputs = {
        cache_.view(), counts_.view(),
        view(decoder::kPreviousTokens, DType::kI32, previous, samples_.get())};
    packed.AppendViews(inputs_.get(), inputs);

    const std::array<int64_t, 1> batch = {shape.sequences};
    const std::array<int64_t, 2> logits = {shape.sequences, vocabulary_};
    const std::array outputs = {view(decoder::kNextTokens, DType::kI32, batch, samples_.get()),
                                view(decoder::kLogProbabilities, DType::kF32, batch,
                                     samples_.get() + offsetof(Samples, log_probabilities)),
                                view(decoder::kLogits, DType::kF32, logits, logits_.get())};
    Executor& executor = shape.tokens == shape.sequences ? *decode_ : *prefill_;
    return executor.Enqueue(inputs, {.given = outputs, .may_overwrite_inputs = true});
  }

  absl::Status Download(const Step& step, Staging& staging) {
    const int64_t rows = std::ranges::count_if(step, NeedsLogits);
    if (rows > staging.logits_rows) {
      HVM_ASSIGN_OR_RETURN(staging.logits, device_.AllocatePinned(BatchBucket(rows) * row_bytes()));
      staging.logits_rows = BatchBucket(rows);
    }
    std::byte* to = staging.logits.get();
    for (int64_t i = 0; i < std::ssize(step); ++i) {
      if (!NeedsLogits(step[i])) continue;
      HVM_RETURN_IF_ERROR(queue_->Copy({to, logits_.get() + i * row_bytes(), row_bytes()}));
      to += row_bytes();
    }
    const size_t bytes = offsetof(Samples, log_probabilities) + step.size() * sizeof(float);
    return queue_->Copy({staging.samples.get(), samples_.get(), static_cast<int64_t>(bytes)});
  }

  const std::shared_ptr<const Model> model_;
  const Device& device_;
  const int32_t page_size_;
  const int32_t vocabulary_;
  const int64_t context_pages_;
  Limits limits_;

  std::shared_ptr<Queue> queue_;
  std::unique_ptr<Executor> prefill_;
  std::unique_ptr<Executor> decode_;
  OwnedTensor cache_;
  OwnedTensor counts_;
  // On the device. The queue works in order, so one of each serves every step.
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
