#include "compiler/frontend/checkpoint/quantization/matrices.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <numeric>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/frontend/checkpoint/gguf/blocks.h"
#include "compiler/frontend/checkpoint/quantization/fields.h"
#include "compiler/ir/graph.h"
#include "compiler/weights/blocked.h"
#include "compiler/weights/channels.h"
#include "compiler/weights/rows.h"

namespace hvm::hf {
namespace {

using weights::BlockedMatrix;

int64_t PartsOf(int64_t size, int64_t part) { return (size + part - 1) / part; }

ir::ConstantPtr Swapped(const ir::ConstantPtr& matrix) {
  return weights::Converted(matrix, matrix->type().dtype, /*transposed=*/true);
}

template <typename T>
std::vector<T> NumbersOf(const ir::Constant& constant) {
  std::vector<T> numbers(constant.count());
  std::memcpy(numbers.data(), constant.Read().span.data(), numbers.size() * sizeof(T));
  return numbers;
}

// E8M0 is a power of two, and its bits are those of a bf16's exponent.
ir::ConstantPtr PowersOfTwo(const ir::ConstantPtr& exponents) {
  const auto widen = [exponents] {
    const ir::Bytes bytes = exponents->Read();
    std::vector<std::byte> powers(2 * bytes.span.size());
    for (size_t i = 0; i < bytes.span.size(); ++i) {
      const uint16_t power = weights::PowerOfTwoAsBF16(static_cast<uint8_t>(bytes.span[i]));
      std::memcpy(&powers[2 * i], &power, sizeof(power));
    }
    return ir::Bytes::Own(std::move(powers));
  };
  return std::make_shared<const ir::Constant>(ir::TensorType{DType::kBF16, exponents->type().shape},
                                              widen);
}

// Reads one matrix of [outputs, inputs].
class MatrixReader {
 public:
  MatrixReader(const QuantizedTensor& tensor, const Quantization& quantization, int64_t outputs,
               int64_t inputs)
      : tensor_(tensor), quantization_(quantization), outputs_(outputs), inputs_(inputs) {}

  ir::ConstantPtr Read(DType dtype) {
    const BlockedMatrix matrix = Blocks();
    const std::optional<StoredTensor> groups =
        tensor_.take(tensor_.name.ends_with(".qweight") ? module_ + ".g_idx" : weight_ + "_g_idx");
    return groups ? InGroups(dtype, matrix, *groups) : Dequantized(dtype, matrix);
  }

 private:
  BlockedMatrix Blocks() const {
    if (tensor_.name.ends_with("_blocks")) return Mxfp4();
    if (!tensor_.name.ends_with(".qweight")) return Scaled();
    if (quantization_.packer() == Quantization::Packer::kNone) {
      throw ir::GraphError(codes_.origin +
                           " is AWQ's or GPTQ's, but config.json has no quantization_config that "
                           "says which; add one, with its quant_method, bits and group_size");
    }
    return quantization_.packer() == Quantization::Packer::kAwq ? Awq() : Gptq();
  }

  StoredTensor Require(const std::string& name) const {
    std::optional<StoredTensor> found = tensor_.take(name);
    if (!found) {
      throw ir::GraphError(absl::StrCat(codes_.origin, " is ", codes_.element,
                                        ", but there is no '", name, "' beside it"));
    }
    return *std::move(found);
  }

  // The size of the blocks along an axis that has so many `scales`. The last block may be short, so
  // their number alone does not always tell.
  int64_t BlockSize(int axis, const StoredTensor& scales, int64_t count) const {
    const int64_t size = axis == 0 ? outputs_ : inputs_;
    if (count == 1 || count == size) return size / count;
    std::vector<int64_t> stated = quantization_.BlockSizes(axis);
    std::erase_if(stated, [&](int64_t block) { return PartsOf(size, block) != count; });
    if (stated.size() == 1) return stated.front();
    if (stated.empty() && count > 0 && size % count == 0) return size / count;
    throw ir::GraphError(absl::StrCat(scales.origin, " is ", ir::ToString(scales.shape),
                                      ", which with quantization_config gives ",
                                      stated.empty() ? "no" : "more than one",
                                      " size of block for ", size, " weights"));
  }

  // `scales` has a row for each block of outputs, or is one number, or one for each output.
  void AddScales(StoredTensor scales, BlockedMatrix& matrix) const {
    if (scales.shape.size() != 2) {
      const bool is_one = scales.shape.empty() || scales.shape == ir::Shape{1};
      scales.RequireShape(is_one ? scales.shape : ir::Shape{outputs_});
      scales.shape = {is_one ? 1 : outputs_, 1};
    }
    matrix.block = {BlockSize(0, scales, scales.shape[0].offset()),
                    BlockSize(1, scales, scales.shape[1].offset())};
    const ir::Shape shape = {scales.shape[0], scales.shape[1]};
    if (scales.element == "U8" || scales.element == "F8_E8M0") {
      matrix.scales = PowersOfTwo(scales.As(scales.element, {DType::kU8, shape}));
    } else if (scales.element == "F8_E4M3") {
      matrix.scales = scales.As("F8_E4M3", {DType::kF8E4M3, shape});
    } else {
      matrix.scales = scales.AsConstant(shape);
    }
  }

  weights::Codes Fp4Codes(const ir::ConstantPtr& bytes) const {
    return {weights::kE2M1, Unpacked(bytes, {.bits = 4, .count = inputs_})};
  }

  // Symmetric codes become signed, and then need no zero points.
  static weights::Codes WholeCodes(const ir::ConstantPtr& words, Fields fields, bool is_symmetric) {
    const bool is_signed = is_symmetric || fields.bits > 4;
    const weights::Code narrow = is_signed ? weights::kI4 : weights::kU4;
    const weights::Code code = fields.bits > 4 ? weights::kI8 : narrow;
    fields.less = is_signed ? 1 << (fields.bits - 1) : 0;
    fields.kept_bits = code.bits;
    return {code, Unpacked(words, fields)};
  }

  // For such codes, from fields like theirs.
  static ir::ConstantPtr ZeroPoints(const ir::ConstantPtr& words, const Fields& fields) {
    return ValuesOf(WholeCodes(words, fields, /*is_symmetric=*/false));
  }

  // The width of the fields, if `words` of them hold the inputs.
  int BitsIn(int64_t words) const {
    return static_cast<int>(std::clamp<int64_t>(std::min(words, inputs_) * 32 / inputs_, 1, 8));
  }

  int64_t StoredSize(size_t axis) const {
    return axis < codes_.shape.size() ? std::max<int64_t>(codes_.shape[axis].offset(), 0) : 0;
  }

  BlockedMatrix Mxfp4() const {
    constexpr int64_t kBlock = 32;
    const int64_t blocks = PartsOf(inputs_, kBlock);
    const ir::Bytes bytes = codes_.As("U8", {DType::kU8, {outputs_, blocks, kBlock / 2}})->Read();
    const ir::TensorType rows = {DType::kU8, {outputs_, blocks * kBlock / 2}};
    return {Fp4Codes(std::make_shared<const ir::Constant>(rows, bytes)),
            {1, kBlock},
            PowersOfTwo(Require(weight_ + "_scales").As("U8", {DType::kU8, {outputs_, blocks}}))};
  }

  // AWQ's and GPTQ's scales are [groups, outputs].
  void AddGroupScales(BlockedMatrix& matrix) const {
    const StoredTensor scales = Require(module_ + ".scales");
    const int64_t groups = scales.shape.empty() ? 0 : scales.shape[0].offset();
    matrix.block = {1, BlockSize(1, scales, groups)};
    matrix.scales = Swapped(scales.AsConstant({groups, outputs_}));
  }

  ir::ConstantPtr PackedZeros(const BlockedMatrix& matrix, int bits) const {
    const ir::Shape shape = {matrix.scales->type().shape[1], PartsOf(outputs_ * bits, 32)};
    return Require(module_ + ".qzeros").As("I32", {DType::kI32, shape});
  }

  BlockedMatrix Awq() const {
    const Fields fields = {.bits = 4, .count = outputs_, .is_interleaved = true};
    const ir::ConstantPtr words = codes_.As("I32", {DType::kI32, {inputs_, PartsOf(outputs_, 8)}});
    BlockedMatrix matrix = {WholeCodes(words, fields, /*is_symmetric=*/false)};
    matrix.codes.bytes = Swapped(matrix.codes.bytes);
    AddGroupScales(matrix);
    matrix.zero_points = Swapped(ZeroPoints(PackedZeros(matrix, 4), fields));
    return matrix;
  }

  BlockedMatrix Gptq() const {
    const int bits = static_cast<int>(std::bit_floor<unsigned>(BitsIn(StoredSize(0))));
    const ir::ConstantPtr words =
        codes_.As("I32", {DType::kI32, {PartsOf(inputs_ * bits, 32), outputs_}});
    BlockedMatrix matrix;
    AddGroupScales(matrix);
    const ir::ConstantPtr stored = PackedZeros(matrix, bits);
    // The first version stores them less one. GPTQModel takes that from whole words, so that a zero
    // point of 0 borrows from its neighbour.
    const uint32_t ones = ~uint32_t{0} / ((1U << bits) - 1);
    std::vector<uint32_t> zeros = NumbersOf<uint32_t>(*stored);
    if (quantization_.packer() == Quantization::Packer::kGptq) {
      for (uint32_t& word : zeros) word += ones;
    }
    const bool is_symmetric = std::ranges::count(zeros, ones << (bits - 1)) == std::ssize(zeros);
    matrix.codes = WholeCodes(Swapped(words), {.bits = bits, .count = inputs_}, is_symmetric);
    if (is_symmetric) return matrix;
    const auto bytes = std::as_bytes(std::span(zeros));
    const auto whole = std::make_shared<const ir::Constant>(
        stored->type(), ir::Bytes::Own({bytes.begin(), bytes.end()}));
    matrix.zero_points = Swapped(ZeroPoints(whole, {.bits = bits, .count = outputs_}));
    return matrix;
  }

  // compressed-tensors' pack-quantized. Its zero points are packed along the outputs.
  void AddPackedCodes(BlockedMatrix& matrix, const std::optional<StoredTensor>& zeros) const {
    const int bits = BitsIn(StoredSize(1));
    const ir::ConstantPtr words =
        codes_.As("I32", {DType::kI32, {outputs_, PartsOf(inputs_ * bits, 32)}});
    const bool packs_zeros = zeros && zeros->element == "I32";
    matrix.codes = WholeCodes(words, {.bits = bits, .count = inputs_}, !packs_zeros);
    if (!packs_zeros) return;
    const ir::Shape& grid = matrix.scales->type().shape;
    const ir::Shape shape = {PartsOf(grid[0].offset() * bits, 32), grid[1]};
    matrix.zero_points = Swapped(ZeroPoints(Swapped(zeros->As("I32", {DType::kI32, shape})),
                                            {.bits = bits, .count = grid[0].offset()}));
  }

  std::optional<float> Factor(const std::string& name) const {
    std::optional<StoredTensor> factor = tensor_.take(name);
    if (!factor) return std::nullopt;
    factor->shape = {1, 1};
    return NumbersOf<float>(*weights::Converted(factor->AsConstant({1, 1}), DType::kF32, false))[0];
  }

  BlockedMatrix Scaled() const {
    const std::string& element = codes_.element;
    if (element != "F8_E4M3" && element != "I8" && element != "U8" && element != "I32") {
      throw ir::GraphError(
          absl::StrCat(codes_.origin, " is ", element, ", which is not supported"));
    }
    BlockedMatrix matrix;
    // Despite its name, this one multiplies too.
    const std::optional<StoredTensor> inverse = tensor_.take(weight_ + "_scale_inv");
    AddScales(inverse ? *inverse : Require(weight_ + "_scale"), matrix);
    matrix.factor =
        Factor(weight_ + "_scale_2").value_or(1) / Factor(weight_ + "_global_scale").value_or(1);
    tensor_.take(weight_ + "_shape");

    std::optional<StoredTensor> zeros = tensor_.take(weight_ + "_zero_point");
    if (element == "I32") {
      AddPackedCodes(matrix, zeros);
    } else if (element == "U8" || (element == "I8" && 2 * StoredSize(1) == inputs_)) {
      matrix.codes = Fp4Codes(codes_.As(element, {DType::kU8, {outputs_, PartsOf(inputs_, 2)}}));
    } else {
      matrix.codes = {element == "I8" ? weights::kI8 : weights::kE4M3,
                      codes_.As(element, {DType::kU8, {outputs_, inputs_}})};
    }
    if (zeros && !matrix.zero_points) {
      if (zeros->shape.size() < 2) zeros->shape = matrix.scales->type().shape;
      const bool is_float = matrix.codes.code.exponent_bits > 0;
      matrix.zero_points =
          zeros->As(is_float ? "F8_E4M3" : "I8",
                    {is_float ? DType::kF8E4M3 : DType::kI8, matrix.scales->type().shape});
    }
    return matrix;
  }

  // With GPTQ's act-order, a group's inputs lie anywhere, and `groups` says which each is in.
  ir::ConstantPtr InGroups(DType dtype, BlockedMatrix matrix, const StoredTensor& groups) const {
    const auto group = NumbersOf<int32_t>(*groups.As("I32", {DType::kI32, {inputs_}}));
    std::vector<int32_t> order(inputs_);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int32_t input) { return group[input]; });
    for (int64_t i = 0; i < inputs_; ++i) {
      if (group[order[i]] == i / matrix.block[1]) continue;
      throw ir::GraphError(
          absl::StrCat(groups.origin, " does not put ", matrix.block[1], " inputs in each group"));
    }
    if (std::ranges::is_sorted(order)) return Dequantized(dtype, matrix);
    matrix.codes.bytes = weights::PickColumns(matrix.codes.bytes, order);
    return std::make_shared<const weights::Shuffled>(Dequantized(dtype, matrix), std::move(order));
  }

  const QuantizedTensor& tensor_;
  const Quantization& quantization_;
  int64_t outputs_;
  int64_t inputs_;
  const StoredTensor& codes_ = tensor_.codes;
  std::string weight_ = UnquantizedName(tensor_.name);
  std::string module_{absl::StripSuffix(weight_, ".weight")};
};

}  // namespace

std::string UnquantizedName(const std::string& name) {
  if (name.ends_with(".qweight") || name.ends_with(".weight_packed"))
    return name.substr(0, name.rfind('.')) + ".weight";
  return std::string(absl::StripSuffix(name, "_blocks"));
}

bool CalibratesActivations(const std::string& name) {
  constexpr std::array kEnds = {"input_scale",  "input_global_scale", "input_zero_point",
                                "output_scale", "activation_scale",   ".q_scale",
                                ".k_scale",     ".v_scale",           ".kv_scale",
                                ".prob_scale",  ".k_zero_point",      ".v_zero_point"};
  return std::ranges::any_of(kEnds, [&](const char* end) { return name.ends_with(end); });
}

ir::ConstantPtr ReadQuantized(const QuantizedTensor& tensor, const Quantization& quantization,
                              const ir::TensorType& type, Layout layout) {
  if (const gguf::ElementType* element = gguf::FindBlockType(tensor.codes.element))
    return ReadBlocks(tensor.codes, *element, type);
  // These two forms lie the same way round whichever way the module keeps its floats.
  const bool transposes = layout == Layout::kInputsFirst &&
                          (tensor.name.ends_with(".qweight") || tensor.name.ends_with("_blocks"));
  const int64_t outputs = type.shape[transposes ? 1 : 0].offset();
  const int64_t inputs = type.shape[transposes ? 0 : 1].offset();
  const ir::ConstantPtr rows = MatrixReader(tensor, quantization, outputs, inputs).Read(type.dtype);
  return transposes ? Swapped(rows) : rows;
}

}  // namespace hvm::hf
