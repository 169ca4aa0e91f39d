#include "vm/llm/step/inputs.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "vm/device/device.h"

namespace hvm::vm::llm {

// One tensor of the block, which is zeros to begin with. Zero is right for padding unless a filler
// says otherwise.
struct FillTarget {
  const Step& step;
  std::byte* data;
  int64_t rows, columns;
  size_t pool;
  int32_t page_size;
  bool table_is_trimmed;
  bool draws;  // Otherwise "sample" will, and this function must leave the counts alone.

  template <typename T = int32_t>
  T* begin() const {
    return reinterpret_cast<T*>(data);
  }
  // The block that the pool's table starts with.
  int32_t Origin(const Row& row) const {
    return table_is_trimmed ? row.tables[pool].first_block : 0;
  }
};

struct InputFiller {
  const schema::decoder::Input* input;
  void (*fill)(const FillTarget&);
  bool is_of_pool = false;
  int most_columns = 0;  // If the file chooses their number.
};

namespace {

namespace decoder = schema::decoder;
using decoder::Extent;

// Sizes grow in coarse steps, so that few graphs are captured.
constexpr int64_t kNarrowestTableTokens = 256;
constexpr int64_t kFewestBiasesARow = 4;
constexpr int64_t kBiasGrowth = 8;

constexpr int64_t kElementBytes = 4;

void FillTokens(const FillTarget& to) {
  int32_t* next = to.begin();
  for (const Row& row : to.step) next = std::ranges::copy(row.tokens, next).out;
}

void FillPositions(const FillTarget& to) {
  int32_t* next = to.begin();
  for (const Row& row : to.step) {
    for (int32_t position = row.position; position < row.length(); ++position) *next++ = position;
  }
}

void FillStarts(const FillTarget& to) {
  int32_t* starts = to.begin();
  for (int64_t i = 0; i + 1 < to.rows; ++i) {
    const size_t tokens = i < std::ssize(to.step) ? to.step[i].tokens.size() : 1;
    starts[i + 1] = starts[i] + static_cast<int32_t>(tokens);
  }
}

void FillLengths(const FillTarget& to) {
  std::ranges::transform(to.step, to.begin(), &Row::length);
}

void FillLogitRows(const FillTarget& to) {
  int32_t* next = to.begin();
  int32_t end = 0;
  for (const Row& row : to.step) {
    end += static_cast<int32_t>(row.tokens.size());
    for (int32_t token = end - row.logit_rows(); token < end; ++token) *next++ = token;
  }
}

void FillCacheSlots(const FillTarget& to) {
  int32_t* next = to.begin();
  for (const Row& row : to.step) {
    for (int32_t position = row.position; position < row.length(); ++position) {
      const Page page = row.tables[to.pool].PageOf(position / to.page_size);
      *next++ = page * to.page_size + position % to.page_size;
    }
  }
  std::fill(next, to.begin() + to.rows, -1);
}

void FillPageTable(const FillTarget& to) {
  int32_t* next = to.begin();
  for (const Row& row : to.step) {
    const PageTable& table = row.tables[to.pool];
    std::ranges::copy(table.pages, next + table.first_block - to.Origin(row));
    next += to.columns;
  }
}

void FillCacheLengths(const FillTarget& to) {
  std::ranges::transform(to.step, to.begin(), [&](const Row& row) {
    return row.length() - to.Origin(row) * to.page_size;
  });
}

void FillStatePages(const FillTarget& to) {
  std::fill_n(to.begin(), to.rows * to.columns, kNoPage);
  int32_t* next = to.begin();
  for (const Row& row : to.step) {
    const auto fill = [&](int slot, const Slot& pages) {
      std::ranges::copy(pages, next + slot * (to.columns / decoder::kSlots));
    };
    fill(decoder::kOrigin, row.slots.origin);
    fill(decoder::kDestination, row.slots.destination);
    int slot = decoder::kFirstSnapshot;
    for (const Snapshot& snapshot : row.slots.snapshots) fill(slot++, snapshot.pages);
    next += to.columns;
  }
}

void FillSnapshotTokens(const FillTarget& to) {
  int32_t* next = to.begin();
  for (const Row& row : to.step) {
    std::ranges::transform(row.slots.snapshots, next, [&](const Snapshot& snapshot) {
      return snapshot.length - row.position;
    });
    next += to.columns;
  }
}

template <typename T>
void WriteOptions(const schema::Sampling& sampling, std::span<T> columns) {
  for (const schema::SamplingOption& option : schema::kSamplingOptions) {
    const auto* member = std::get_if<T schema::Sampling::*>(&option.member);
    if (member != nullptr && option.column >= 0) columns[option.column] = sampling.**member;
  }
}

// Writes all the columns that the contract has for each sampled row of logits, and keeps those that
// the function declares. Any other row is greedy.
template <typename T, size_t kColumns, typename Write>
void FillSampling(const FillTarget& to, const std::array<T, kColumns>& greedy, const Write& write) {
  for (int64_t i = 0; i < to.rows; ++i) {
    std::copy_n(greedy.begin(), to.columns, to.begin<T>() + i * to.columns);
  }
  if (!to.draws) return;
  int64_t last = -1;
  for (const Row& row : to.step) {
    last += row.logit_rows();
    if (!row.samples) continue;
    std::array<T, kColumns> columns = greedy;
    write(row, columns);
    std::copy_n(columns.begin(), to.columns, to.begin<T>() + last * to.columns);
  }
}

void FillSamplingReals(const FillTarget& to) {
  std::array<float, decoder::kRealColumns> greedy = {};
  WriteOptions<float>({}, greedy);
  FillSampling(to, greedy, [](const Row& row, auto& columns) {
    WriteOptions<float>(row.sequence->decoding.sampling, columns);
  });
}

void FillSamplingIntegers(const FillTarget& to) {
  std::array<int32_t, decoder::kIntegerColumns> greedy = {};
  WriteOptions<int32_t>({}, greedy);
  greedy[decoder::kCountRow] = -1;
  int32_t biases = 0;
  FillSampling(to, greedy, [&](const Row& row, auto& columns) {
    const Decoding& decoding = row.sequence->decoding;
    WriteOptions<int32_t>(decoding.sampling, columns);
    columns[decoder::kSeedLow] = static_cast<int32_t>(decoding.seed);
    columns[decoder::kSeedHigh] = static_cast<int32_t>(decoding.seed >> 32);
    columns[decoder::kCountRow] = row.count_row;
    columns[decoder::kBiasBegin] = biases;
    biases += static_cast<int32_t>(row.biases.size());
    columns[decoder::kBiasEnd] = biases;
  });
}

template <typename T, T Bias::* kField>
void FillBiases(const FillTarget& to) {
  T* next = to.begin<T>();
  for (const Row& row : to.step) next = std::ranges::transform(row.biases, next, kField).out;
}

void FillNextPositions(const FillTarget& to) {
  int32_t* next = to.begin();
  for (const Row& row : to.step) {
    for (int32_t left = row.logit_rows(); left-- > 0;) *next++ = row.length() - left;
  }
}

void FillMaskRows(const FillTarget& to) {
  int32_t* next = to.begin();
  int32_t masks = 0;
  for (const Row& row : to.step) {
    next = std::fill_n(next, row.logit_rows() - 1, -1);
    *next++ = row.mask.empty() ? -1 : masks++;
  }
}

void FillTokenMasks(const FillTarget& to) {
  int32_t* next = to.begin();
  for (const Row& row : to.step) next = std::ranges::copy(row.mask, next).out;
}

absl::Status NotInContract(const schema::TensorSpec& spec) {
  return absl::UnimplementedError(
      absl::StrCat("the decoder takes '", spec.name, "' (", TypeString(spec),
                   "), which this hidet-vm cannot fill; upgrade it, or compile the model again"));
}

absl::Status CannotFollow(const char* option) {
  return absl::InvalidArgumentError(absl::StrCat(
      "`", option, "` needs a decoder from a later compiler; compile the model again"));
}

constexpr auto kFillers = std::to_array<InputFiller>({
    {&decoder::kTokens, FillTokens},
    {&decoder::kPositions, FillPositions},
    {&decoder::kStarts, FillStarts},
    {&decoder::kLengths, FillLengths},
    {&decoder::kLogitRows, FillLogitRows},
    {&decoder::kCacheSlots, FillCacheSlots, true},
    {&decoder::kPageTable, FillPageTable, true},
    {&decoder::kCacheLengths, FillCacheLengths, true},
    {&decoder::kStatePages, FillStatePages},
    {&decoder::kSnapshotTokens, FillSnapshotTokens},
    {&decoder::kSamplingReals, FillSamplingReals, false, decoder::kRealColumns},
    {&decoder::kSamplingIntegers, FillSamplingIntegers, false, decoder::kIntegerColumns},
    {&decoder::kBiasTokens, FillBiases<int32_t, &Bias::token>},
    {&decoder::kBiasValues, FillBiases<float, &Bias::value>},
    {&decoder::kNextPositions, FillNextPositions},
    {&decoder::kMaskRows, FillMaskRows},
    {&decoder::kTokenMasks, FillTokenMasks},
});

// With its pool. Null if there is none.
std::pair<const InputFiller*, size_t> FindFiller(const std::string& name, size_t pools) {
  for (const InputFiller& filler : kFillers) {
    for (size_t pool = 0; pool < (filler.is_of_pool ? pools : 1); ++pool) {
      if (name == decoder::NameInPool(filler.input->name, pool)) return {&filler, pool};
    }
  }
  return {nullptr, 0};
}

}  // namespace

absl::StatusOr<StepInputs> StepInputs::For(const schema::Signature& signature,
                                           const schema::LanguageModel& model,
                                           std::span<const OwnedTensor> resident) {
  StepInputs inputs;
  inputs.page_size_ = model.page_size;
  inputs.context_pages_ = AlignUp(model.context_length, model.page_size) / model.page_size;
  inputs.mask_words_ = decoder::MaskWords(model.vocabulary);
  inputs.most_biases_ = MostBiases(model);
  inputs.slot_pages_ = model.pools.back().slot_pages;
  const size_t tables = model.pools.size() - (inputs.slot_pages_ > 0 ? 1 : 0);
  for (const schema::TensorSpec& spec : signature.inputs) {
    Declared& declared = inputs.declared_.emplace_back(Declared{spec.name});
    if (const auto found = std::ranges::find(resident, spec.name, &OwnedTensor::name);
        found != resident.end()) {
      declared.resident = &*found;
      continue;
    }
    std::tie(declared.filler, declared.pool) = FindFiller(spec.name, tables);
    if (declared.filler == nullptr) return NotInContract(spec);
    if (declared.filler->input->columns != Extent::kColumns) continue;
    declared.columns = spec.shape.size() == 2 ? spec.shape[1].size : 0;
    if (declared.columns < 1 || declared.columns > declared.filler->most_columns) {
      return NotInContract(spec);
    }
  }
  for (size_t pool = 0; pool < tables; ++pool) {
    inputs.table_is_trimmed_.push_back(inputs.Declares(decoder::kCacheLengths, pool));
  }
  inputs.dims_.resize(signature.inputs.size());
  return inputs;
}

const StepInputs::Declared* StepInputs::Find(const decoder::Input& input, size_t pool) const {
  const auto found = std::ranges::find_if(declared_, [&](const Declared& declared) {
    return declared.filler != nullptr && declared.filler->input == &input && declared.pool == pool;
  });
  return found == declared_.end() ? nullptr : &*found;
}

bool StepInputs::Declares(const decoder::Input& input, size_t pool) const {
  return Find(input, pool) != nullptr;
}

absl::Status StepInputs::CheckCanFollow(const Decoding& decoding) const {
  for (const schema::SamplingOption& option : schema::kSamplingOptions) {
    const Declared* table =
        Find(option.is_integer() ? decoder::kSamplingIntegers : decoder::kSamplingReals);
    const int64_t columns = table == nullptr ? 0 : table->columns;
    if (option.column >= columns && option.HasEffect(decoding.sampling)) {
      return CannotFollow(option.name);
    }
  }
  if (Declares(decoder::kBiasTokens)) return absl::OkStatus();
  if (!decoding.logit_bias.empty()) return CannotFollow("logit_bias");
  return decoding.sampling.min_tokens > 0 ? CannotFollow("min_tokens") : absl::OkStatus();
}

StepShape StepInputs::ShapeOf(const Step& step, int64_t sequences) const {
  const int64_t padding = sequences - std::ssize(step);
  const int64_t narrowest = AlignUp(kNarrowestTableTokens, page_size_) / page_size_;
  StepShape shape = {padding, sequences, padding, kFewestBiasesARow * sequences,
                     std::vector(table_is_trimmed_.size(), narrowest)};
  int64_t biases = 0;
  for (const Row& row : step) {
    shape.tokens += std::ssize(row.tokens);
    shape.logit_rows += row.logit_rows();
    biases += std::ssize(row.biases);
    for (size_t pool = 0; pool < row.tables.size(); ++pool) {
      const PageTable& table = row.tables[pool];
      // A moving window spans one page more at some steps than at others. Both get the same width.
      const int64_t unused = table_is_trimmed_[pool] ? std::max(table.first_block - 1, 0) : 0;
      while (shape.table_widths[pool] < table.end_block() - unused) shape.table_widths[pool] *= 2;
    }
  }
  const auto has_mask = [](const Row& row) { return !row.mask.empty(); };
  shape.masks = std::max<int64_t>(std::ranges::count_if(step, has_mask), 1);
  while (shape.biases < biases) shape.biases *= kBiasGrowth;
  shape.biases = std::min(shape.biases, sequences * most_biases_);
  for (int64_t& width : shape.table_widths) width = std::min(width, context_pages_);
  return shape;
}

StepShape StepInputs::LargestShape(const Limits& limits) const {
  return {limits.step_tokens,
          limits.sequences,
          std::max(limits.logit_rows, limits.sequences),
          limits.sequences * most_biases_,
          std::vector(table_is_trimmed_.size(), context_pages_),
          limits.sequences};
}

std::array<int64_t, 2> StepInputs::DimsOf(const Declared& input, const StepShape& shape) const {
  const auto size = [&](Extent extent) -> int64_t {
    switch (extent) {
      case Extent::kNone:
        return 1;
      case Extent::kTokens:
        return shape.tokens;
      case Extent::kSequences:
        return shape.sequences;
      case Extent::kBoundaries:
        return shape.sequences + 1;
      case Extent::kLogitRows:
        return shape.logit_rows;
      case Extent::kTableWidth:
        return shape.table_widths[input.pool];
      case Extent::kBiases:
        return shape.biases;
      case Extent::kMasks:
        return shape.masks;
      case Extent::kMaskWords:
        return mask_words_;
      case Extent::kSnapshots:
        return decoder::kMaxSnapshots;
      case Extent::kSlotPages:
        return decoder::kSlots * slot_pages_;
      case Extent::kColumns:
        return input.columns;
    }
    return 0;
  };
  return {size(input.filler->input->rows), size(input.filler->input->columns)};
}

int64_t StepInputs::BytesOf(const StepShape& shape) const {
  int64_t bytes = 0;
  for (const Declared& input : declared_) {
    if (input.resident != nullptr) continue;
    const auto [rows, columns] = DimsOf(input, shape);
    bytes += AlignUp(rows * columns * kElementBytes, kKernelAlignment);
  }
  return bytes;
}

std::span<const TensorView> StepInputs::Write(const Step& step, const StepShape& shape,
                                              std::byte* block, std::byte* device_block) {
  std::memset(block, 0, BytesOf(shape));
  views_.clear();
  const bool draws = Declares(decoder::kTokenMasks) || !IsMasked(step);
  int64_t offset = 0;
  for (const Declared& input : declared_) {
    if (input.resident != nullptr) {
      views_.push_back(input.resident->view());
      continue;
    }
    const decoder::Input& kind = *input.filler->input;
    std::array<int64_t, 2>& dims = dims_[views_.size()];
    dims = DimsOf(input, shape);
    input.filler->fill({step, block + offset, dims[0], dims[1], input.pool, page_size_,
                        input.filler->is_of_pool && table_is_trimmed_[input.pool], draws});
    views_.push_back({input.name.c_str(), kind.dtype,
                      std::span(dims).first(kind.columns == Extent::kNone ? 1 : 2), nullptr,
                      device_block + offset, MemoryKind::kDevice});
    offset += AlignUp(dims[0] * dims[1] * kElementBytes, kKernelAlignment);
  }
  return views_;
}

}  // namespace hvm::vm::llm
