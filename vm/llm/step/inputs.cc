#include "vm/llm/step/inputs.h"

#include <algorithm>
#include <cstring>

#include "schema/language_model.h"
#include "vm/device/device.h"

namespace hvm::vm::llm {
namespace {

namespace decoder = schema::decoder;

}  // namespace

StepInputs::StepInputs(const StepShape& shape)
    : shape_(shape),
      tensors_({{
          {decoder::kTokens, DType::kI32, 1, {shape.tokens, 1}},
          {decoder::kPositions, DType::kI32, 1, {shape.tokens, 1}},
          {decoder::kCacheSlots, DType::kI32, 1, {shape.tokens, 1}},
          {decoder::kStarts, DType::kI32, 1, {shape.sequences + 1, 1}},
          {decoder::kLengths, DType::kI32, 1, {shape.sequences, 1}},
          {decoder::kPageTable, DType::kI32, 2, {shape.sequences, shape.width}},
          {decoder::kSamplingReals, DType::kF32, 2, {shape.sequences, decoder::kRealColumns}},
          {decoder::kSamplingIntegers, DType::kI32, 2, {shape.sequences, decoder::kIntegerColumns}},
      }}) {
  for (Tensor& tensor : tensors_) {
    tensor.offset = bytes_;
    bytes_ += AlignUp(tensor.shape[0] * tensor.shape[1] * ByteSize(tensor.dtype), kKernelAlignment);
  }
}

void StepInputs::Write(const Step& step, int32_t page_size, std::byte* block) const {
  std::memset(block, 0, bytes_);
  int32_t token = 0;
  for (int64_t index = 0; index < shape_.sequences; ++index) {
    if (index < std::ssize(step)) {
      const Row& row = step[index];
      std::ranges::copy(row.tokens, RowOf(kTokens, token, block));
      for (int32_t position = row.position; position < row.length(); ++position, ++token) {
        *RowOf(kPositions, token, block) = position;
        *RowOf(kCacheSlots, token, block) =
            row.pages[position / page_size] * page_size + position % page_size;
      }
      *RowOf(kLengths, index, block) = row.length();
      std::ranges::copy(row.pages, RowOf(kPageTable, index, block));
      WriteSampling(row.samples ? row.sequence->decoding : Decoding(), row.count_row, index, block);
    } else {
      *RowOf(kCacheSlots, token++, block) = -1;
      WriteSampling(Decoding(), -1, index, block);
    }
    *RowOf(kStarts, index + 1, block) = token;
  }
}

void StepInputs::WriteSampling(const Decoding& decoding, int32_t count_row, int64_t row,
                               std::byte* block) const {
  auto* reals = RowOf<float>(kReals, row, block);
  reals[decoder::kTemperature] = decoding.sampling.temperature;
  reals[decoder::kTopP] = decoding.sampling.top_p;
  reals[decoder::kMinP] = decoding.sampling.min_p;
  reals[decoder::kRepetitionPenalty] = decoding.sampling.repetition_penalty;
  reals[decoder::kPresencePenalty] = decoding.sampling.presence_penalty;
  reals[decoder::kFrequencyPenalty] = decoding.sampling.frequency_penalty;
  int32_t* integers = RowOf(kIntegers, row, block);
  integers[decoder::kTopK] = decoding.sampling.top_k;
  integers[decoder::kSeedLow] = static_cast<int32_t>(decoding.seed);
  integers[decoder::kSeedHigh] = static_cast<int32_t>(decoding.seed >> 32);
  integers[decoder::kCountRow] = count_row;
}

void StepInputs::AppendViews(std::byte* device_block, std::vector<TensorView>& views) const {
  for (const Tensor& tensor : tensors_) {
    views.push_back({tensor.name, tensor.dtype, std::span(tensor.shape).first(tensor.rank), nullptr,
                     device_block + tensor.offset, MemoryKind::kDevice});
  }
}

}  // namespace hvm::vm::llm
