#include "compiler/frontend/checkpoint/gguf/blocks.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "compiler/ir/graph.h"
#include "compiler/weights/blocked.h"

namespace hvm::hf::gguf {
namespace {

using weights::Format, weights::Grid, weights::kI4, weights::kI8, weights::kU4;
using enum weights::GridType;
using enum weights::Shift;

struct Half {
  std::array<uint8_t, 2> bytes;

  float operator*() const { return F16ToFloat(static_cast<uint16_t>(bytes[0] | bytes[1] << 8)); }
  float operator*(int factor) const { return **this * static_cast<float>(factor); }
};

// kCount fields of kBits, in runs of kRun bytes. A run's fields are the lowest bits of each of its
// bytes, then the next bits of each, and so on.
template <int kCount, int kBits, int kRun>
struct Planes {
  std::array<uint8_t, kCount * kBits / 8> bytes;

  int operator[](unsigned i) const {
    constexpr unsigned kInByte = 8 / kBits;
    const int byte = bytes[(i / (kRun * kInByte) * kRun) + (i % kRun)];
    return byte >> (i / kRun % kInByte * kBits) & ((1 << kBits) - 1);
  }
};

// Each of these is laid out as a block is. Code(i) is the value of a weight's code or, for a float,
// its bits. GridOf(j) serves the j-th run of kFormat.grid_size weights. A product of an f16 and a
// few bits is exact in f32.

struct Q40 {
  static constexpr Format kFormat = {kI4, 32, kF16};
  Half step;
  Planes<32, 4, 16> codes;

  int Code(int i) const { return codes[i] - 8; }
  Grid GridOf(int /*run*/) const { return {*step}; }
};

struct Q41 {
  static constexpr Format kFormat = {kU4, 32, kF16, kOffset};
  Half step, offset;
  Planes<32, 4, 16> codes;

  int Code(int i) const { return codes[i]; }
  Grid GridOf(int /*run*/) const { return {*step, *offset}; }
};

struct Q50 {
  static constexpr Format kFormat = {kI8, 32, kF16};
  Half step;
  Planes<32, 1, 1> high;
  Planes<32, 4, 16> low;

  int Code(int i) const { return (high[i] << 4 | low[i]) - 16; }
  Grid GridOf(int /*run*/) const { return {*step}; }
};

struct Q51 {
  static constexpr Format kFormat = {kI8, 32, kF16, kOffset};
  Half step, offset;
  Planes<32, 1, 1> high;
  Planes<32, 4, 16> low;

  int Code(int i) const { return high[i] << 4 | low[i]; }
  Grid GridOf(int /*run*/) const { return {*step, *offset}; }
};

struct Q80 {
  static constexpr Format kFormat = {kI8, 32, kF16};
  Half step;
  std::array<uint8_t, 32> codes;

  int Code(int i) const { return codes[i]; }
  Grid GridOf(int /*run*/) const { return {*step}; }
};

struct Q2K {
  static constexpr Format kFormat = {kU4, 16, kF32, kOffset};
  Planes<32, 4, 16> scales;  // The steps, and then the minima.
  Planes<256, 2, 32> codes;
  Half step, minimum;

  int Code(int i) const { return codes[i]; }
  Grid GridOf(int run) const { return {step * scales[run], -(minimum * scales[16 + run])}; }
};

struct Q3K {
  static constexpr Format kFormat = {kI4, 16, kF32};
  Planes<256, 1, 32> high;
  Planes<256, 2, 32> low;
  Planes<16, 4, 8> low_scales;
  Planes<16, 2, 4> high_scales;
  Half step;

  int Code(int i) const { return (high[i] << 2 | low[i]) - 4; }
  Grid GridOf(int run) const { return {step * ((high_scales[run] << 4 | low_scales[run]) - 32)}; }
};

// Eight steps and eight minima, of six bits each. The last four of each have their low bits in the
// last four bytes, and their high bits above the first four's.
struct SixBitGrids {
  Half step, minimum;
  std::array<uint8_t, 12> bytes;

  Grid operator[](int run) const {
    const auto field = [&](int part) {
      const int byte = bytes[(4 * part) + (run % 4)];
      return run < 4 ? byte & 63 : (byte >> 6) << 4 | (bytes[4 + run] >> (4 * part) & 15);
    };
    return {step * field(0), -(minimum * field(1))};
  }
};

struct Q4K {
  static constexpr Format kFormat = {kU4, 32, kF32, kOffset};
  SixBitGrids grids;
  Planes<256, 4, 32> codes;

  int Code(int i) const { return codes[i]; }
  Grid GridOf(int run) const { return grids[run]; }
};

struct Q5K {
  static constexpr Format kFormat = {kI8, 32, kF32, kOffset};
  SixBitGrids grids;
  Planes<256, 1, 32> high;
  Planes<256, 4, 32> low;

  int Code(int i) const { return high[i] << 4 | low[i]; }
  Grid GridOf(int run) const { return grids[run]; }
};

struct Q6K {
  static constexpr Format kFormat = {kI8, 16, kF32};
  Planes<256, 4, 64> low;
  Planes<256, 2, 32> high;
  std::array<int8_t, 16> scales;
  Half step;

  int Code(int i) const { return (high[i] << 4 | low[i]) - 32; }
  Grid GridOf(int run) const { return {step * scales[run]}; }
};

constexpr std::array kUnevenLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

struct Iq4Nl {
  static constexpr Format kFormat = {kI8, 32, kF16};
  Half step;
  Planes<32, 4, 16> codes;

  int Code(int i) const { return kUnevenLevels[codes[i]]; }
  Grid GridOf(int /*run*/) const { return {*step}; }
};

struct Iq4Xs {
  static constexpr Format kFormat = {kI8, 32, kF32};
  Half step;
  Planes<8, 2, 1> high_scales;
  Planes<8, 4, 1> low_scales;
  Planes<256, 4, 16> codes;

  int Code(int i) const { return kUnevenLevels[codes[i]]; }
  Grid GridOf(int run) const { return {step * ((high_scales[run] << 4 | low_scales[run]) - 32)}; }
};

struct Mxfp4 {
  static constexpr Format kFormat = {weights::kE2M1, 32, kBF16};
  uint8_t exponent;
  Planes<32, 4, 16> codes;

  int Code(int i) const { return codes[i]; }
  Grid GridOf(int /*run*/) const { return {BF16ToFloat(weights::PowerOfTwoAsBF16(exponent))}; }
};

template <typename Block, int kWeights>
weights::Channel ReadRow(const uint8_t* blocks, int64_t depth) {
  constexpr int kRun = Block::kFormat.grid_size;
  constexpr int kMask = (1 << Block::kFormat.code.bits) - 1;
  weights::Channel channel = {.scale = 1};
  channel.groups.resize((depth + weights::kGroupSize - 1) / weights::kGroupSize);
  for (int64_t start = 0; start < depth; start += kWeights, blocks += sizeof(Block)) {
    Block block;
    std::memcpy(&block, blocks, sizeof(block));
#pragma GCC unroll 16
    for (int first = 0; first < kWeights; first += kRun) {
      weights::Group& group = channel.groups[(start + first) / weights::kGroupSize];
      const int64_t place = (start + first) % weights::kGroupSize;
      group.grids[place / kRun] = block.GridOf(first / kRun);
      for (int i = 0; i < kRun; ++i)
        group.codes[place + i] = static_cast<uint8_t>(block.Code(first + i) & kMask);
    }
  }
  return channel;
}

template <typename Block, int kWeights>
constexpr ElementType BlockType(uint32_t id, std::string_view name) {
  return {id, name, kWeights, sizeof(Block), Block::kFormat, ReadRow<Block, kWeights>};
}

constexpr auto kElementTypes = std::to_array<ElementType>({
    {0, "F32", 1, 4},
    {1, "F16", 1, 2},
    {30, "BF16", 1, 2},
    BlockType<Q40, 32>(2, "Q4_0"),
    BlockType<Q41, 32>(3, "Q4_1"),
    BlockType<Q50, 32>(6, "Q5_0"),
    BlockType<Q51, 32>(7, "Q5_1"),
    BlockType<Q80, 32>(8, "Q8_0"),
    BlockType<Q2K, 256>(10, "Q2_K"),
    BlockType<Q3K, 256>(11, "Q3_K"),
    BlockType<Q4K, 256>(12, "Q4_K"),
    BlockType<Q5K, 256>(13, "Q5_K"),
    BlockType<Q6K, 256>(14, "Q6_K"),
    BlockType<Iq4Nl, 32>(20, "IQ4_NL"),
    BlockType<Iq4Xs, 256>(23, "IQ4_XS"),
    BlockType<Mxfp4, 32>(39, "MXFP4"),
    // These are only named.
    {16, "IQ2_XXS"},
    {17, "IQ2_XS"},
    {18, "IQ3_XXS"},
    {19, "IQ1_S"},
    {21, "IQ3_S"},
    {22, "IQ2_S"},
    {29, "IQ1_M"},
    {34, "TQ1_0"},
    {35, "TQ2_0"},
    {40, "NVFP4"},
    {41, "Q1_0"},
});

}  // namespace

const ElementType* FindElementType(uint32_t id) {
  const auto* found = std::ranges::find(kElementTypes, id, &ElementType::id);
  return found == kElementTypes.end() ? nullptr : found;
}

const ElementType* FindBlockType(std::string_view name) {
  const auto* found = std::ranges::find(kElementTypes, name, &ElementType::name);
  return found == kElementTypes.end() || found->read_row == nullptr ? nullptr : found;
}

ir::ConstantPtr ReadBlocks(const StoredTensor& tensor, const ElementType& element,
                           const ir::TensorType& type) {
  tensor.RequireShape(type.shape);
  const int64_t count = type.shape[0].offset();
  const int64_t depth = type.shape[1].offset();
  const int64_t row_bytes = depth / element.block_weights * element.block_bytes;
  if (depth % element.block_weights != 0 || count * row_bytes != std::ssize(tensor.bytes.span))
    throw ir::GraphError(tensor.origin + " does not have whole blocks of " + tensor.element);
  const weights::ReadChannel read = [=, bytes = tensor.bytes, row = element.read_row](int64_t i) {
    return row(reinterpret_cast<const uint8_t*>(&bytes.span[i * row_bytes]), depth);
  };
  return DequantizedRows(type.dtype,
                         weights::Channels{element.format, depth, count, [read] { return read; }});
}

}  // namespace hvm::hf::gguf
