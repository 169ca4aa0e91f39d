#include "vm/llm/encoder.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "schema/base/status.h"
#include "schema/encoder_signature.h"
#include "vm/device/transfer.h"
#include "vm/errors.h"

namespace hvm::vm::llm {
namespace {

constexpr int64_t kBatchTokens = 16384;
// Lengths are rounded up on a GPU so that its graphs recur.
constexpr int64_t kGpuLengthStep = 16;

absl::StatusOr<OwnedTensor> NewHostTensor(std::string name, DType dtype,
                                          std::vector<int64_t> shape) {
  OwnedTensor tensor = {std::move(name), dtype, std::move(shape)};
  HVM_ASSIGN_OR_RETURN(tensor.data, AllocateOnHost(tensor.view().bytes()));
  return tensor;
}

// A call's only passage needs no number.
absl::Status OfPassage(int64_t index, int64_t count, const absl::Status& status) {
  return count == 1 ? status : Prefixed(absl::StrCat("passage ", index), status);
}

absl::Status CheckRowsAreFinite(const OwnedTensor& results) {
  const int64_t count = results.shape[0];
  const int64_t width = results.shape[1];
  const std::span values(reinterpret_cast<const float*>(results.data.get()), count * width);
  const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (bad == values.end()) return absl::OkStatus();
  return OfPassage((bad - values.begin()) / width, count,
                   absl::DataLossError(absl::StrCat(
                       "the model's output '", results.name,
                       "' is NaN or infinite: a value overflowed, or a weight is not finite. If "
                       "the model is in f16, compile it with --dtype bf16")));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Encoder>> Encoder::Create(std::shared_ptr<const Model> model,
                                                         const ExecutorOptions& options) {
  HVM_ASSIGN_OR_RETURN(Language language,
                       Language::Load(*model, schema::LanguageModel::Kind::kEncoder));
  const bool is_host = model->device().is_host();
  HVM_ASSIGN_OR_RETURN(auto executor, Executor::Create(std::move(model), options));
  return std::unique_ptr<Encoder>(new Encoder(std::move(language), std::move(executor), is_host));
}

Encoder::Encoder(Language language, std::unique_ptr<Executor> executor, bool is_host)
    : language_(std::move(language)),
      executor_(std::move(executor)),
      batch_(schema::encoder::RangeOf(executor_->signature(), 0)),
      length_(schema::encoder::RangeOf(executor_->signature(), 1)),
      length_step_(is_host ? 1 : kGpuLengthStep) {
  length_.max = std::min<int64_t>(length_.max, language_.description.context_length);
}

absl::StatusOr<std::vector<OwnedTensor>> Encoder::Run(std::span<const Passage> passages) {
  const int64_t count = std::ssize(passages);
  const schema::TensorSpec& output = executor_->signature().outputs.at(0);
  HVM_ASSIGN_OR_RETURN(OwnedTensor results,
                       NewHostTensor(output.name, output.dtype, {count, output.shape.at(1).size}));
  HVM_ASSIGN_OR_RETURN(OwnedTensor lengths, NewHostTensor("lengths", DType::kI32, {count}));
  std::vector<text::Encoding> encodings;
  for (int64_t i = 0; i < count; ++i) {
    HVM_RETURN_IF_ERROR(executor_->cancellation().Check());
    absl::StatusOr<text::Encoding> encoding = Encode(passages[i]);
    if (!encoding.ok()) return OfPassage(i, count, encoding.status());
    reinterpret_cast<int32_t*>(lengths.data.get())[i] = static_cast<int32_t>(encoding->ids.size());
    encodings.push_back(*std::move(encoding));
  }

  // Passages of like length share a batch, so that little of it is padding.
  const auto length_of = [&](size_t index) { return std::ssize(encodings[index].ids); };
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), length_of);
  int64_t batch_tokens = kBatchTokens;
  for (std::span<const size_t> rest = order; !rest.empty();) {
    const int64_t fitting = std::max<int64_t>(batch_tokens / length_of(rest.front()), 1);
    const int64_t size = std::min({fitting, batch_.max, std::ssize(rest)});
    const absl::Status status = RunBatch(encodings, rest.first(size), results);
    if (absl::IsResourceExhausted(status) && size > 1) {
      batch_tokens = size / 2 * length_of(rest.front());
      continue;
    }
    HVM_RETURN_IF_ERROR(status);
    rest = rest.subspan(size);
  }
  HVM_RETURN_IF_ERROR(CheckRowsAreFinite(results));
  return std::vector{std::move(results), std::move(lengths)};
}

absl::StatusOr<text::Encoding> Encoder::Encode(const Passage& passage) const {
  text::Encoding encoding;
  if (passage.text) {
    text::EncodeOptions options;
    if (passage.truncates) options.max_length = length_.max;
    const std::string text = language_.prompt + std::string(*passage.text);
    HVM_ASSIGN_OR_RETURN(encoding, language_.EncodeForContext(text, passage.pair, options));
  } else {
    const auto kept = passage.tokens.first(std::min<size_t>(passage.tokens.size(), length_.max));
    encoding = {.ids = {kept.begin(), kept.end()}, .dropped = passage.tokens.size() - kept.size()};
    // As for a text, the special token that closes the passage stays.
    if (encoding.dropped > 0 && language_.tokenizer.ok()) {
      HVM_ASSIGN_OR_RETURN(const text::Encoding frame, language_.tokenizer->Encode("", {}));
      const int32_t last = passage.tokens.back();
      if (!frame.ids.empty() && frame.ids.back() == last) encoding.ids.back() = last;
    }
  }
  if (encoding.ids.empty()) return Invalid("the text has no tokens; give at least one");
  if (const size_t length = encoding.ids.size() + encoding.dropped;
      length > length_.max && !passage.truncates) {
    return Invalid("the text has ", length, " tokens, but the model's context holds ", length_.max,
                   "; shorten it, or ask to truncate it");
  }
  HVM_RETURN_IF_ERROR(language_.CheckIds(encoding.ids));
  return encoding;
}

absl::Status Encoder::RunBatch(const std::vector<text::Encoding>& encodings,
                               std::span<const size_t> indices, OwnedTensor& results) {
  const int64_t longest = AlignUp(std::ssize(encodings[indices.front()].ids), length_step_);
  const int64_t length = std::clamp(longest, length_.min, length_.max);
  const std::array<int64_t, 2> shape = {std::max(std::ssize(indices), batch_.min), length};
  std::vector<int32_t> ids(shape[0] * length);
  std::vector<int32_t> mask = ids;
  std::vector<int32_t> types = ids;
  for (int64_t row = 0; row < std::ssize(indices); ++row) {
    const text::Encoding& encoding = encodings[indices[row]];
    std::ranges::copy(encoding.ids, &ids[row * length]);
    std::ranges::copy(encoding.type_ids, &types[row * length]);
    std::fill_n(&mask[row * length], encoding.ids.size(), 1);
  }

  std::vector<TensorView> inputs;
  for (const schema::TensorSpec& spec : executor_->signature().inputs) {
    int32_t* data = ids.data();
    if (spec.name == schema::encoder::kAttentionMask) data = mask.data();
    if (spec.name == schema::encoder::kTokenTypeIds) data = types.data();
    inputs.push_back(
        {spec.name.c_str(), DType::kI32, shape, nullptr, reinterpret_cast<std::byte*>(data)});
  }
  std::vector<OwnedTensor> outputs;
  HVM_RETURN_IF_ERROR(executor_->Run(inputs, {.created = &outputs}));
  if (outputs[0].shape[0] != shape[0]) {
    return absl::DataLossError(absl::StrCat("the encoder gave ", outputs[0].shape[0], " rows for ",
                                            shape[0], " texts; compile it again"));
  }
  const size_t row_bytes = results.shape[1] * ByteSize(results.dtype);
  for (size_t row = 0; row < indices.size(); ++row) {
    std::memcpy(results.data.get() + indices[row] * row_bytes,
                outputs[0].data.get() + row * row_bytes, row_bytes);
  }
  return absl::OkStatus();
}

}  // namespace hvm::vm::llm
