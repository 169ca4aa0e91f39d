// The operators of the decoders that ONNX Runtime's model builder makes.
#include <limits>
#include <optional>

#include "compiler/frontend/onnx/operators.h"
#include "compiler/frontend/onnx/rows/attention.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/contraction.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/heads.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Expr;
using ir::Fn;
using ir::GraphError;
using ir::Position;
using ir::Shape;
using ir::Value;

int64_t ReadBits(Call& call) {
  const int64_t bits = call.Int("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    throw GraphError("'bits' other than 2, 4 and 8 are not supported");
  return bits;
}

int64_t ReadBlockSize(Call& call, std::optional<int64_t> fallback) {
  const int64_t size = call.Int("block_size", fallback);
  if (size < 1) throw GraphError("'block_size' must be positive");
  return size;
}

Expr Byte(int64_t value) { return ir::Integer(value, DType::kU8); }

// Codes share bytes along the last axis, the first in the low bits.
Expr CodeAt(const ir::Operand& bytes, const Position& at, int64_t bits) {
  const int64_t each = 8 / bits;
  const Expr shift = ir::Cast(ir::Index(at.back() % each * bits), DType::kU8);
  return ir::Call(Fn::kShiftRight, {bytes(ops::With(at, -1, at.back() / each)), shift}) &
         Byte((1 << bits) - 1);
}

Value* PackedAs(Value* bytes, const Shape& codes, int64_t bits) {
  if (bytes->dtype() != DType::kU8)
    throw GraphError("packed codes must be uint8, not " + ir::ToString(bytes->type));
  return ops::Reshape(bytes, ops::With(codes, -1, ir::CeilDiv(codes.back() * bits, 8)));
}

ir::ConstantPtr ConstantOf(const Value* value) {
  if (!value->constant) throw GraphError("a quantised weight that is no constant is not supported");
  return value->constant;
}

// The first `rows` rows of the transpose of the codes in `bytes`, each less `shift`.
ir::ConstantPtr Transposed(const Value* bytes, int64_t bits, const Dim& rows, int64_t shift,
                           DType dtype) {
  const Shape shape = {rows, bytes->dim(0)};
  const Position at = ir::NewPosition(shape);
  const Expr code = ir::Cast(CodeAt({0, DType::kU8}, {at[1], at[0]}, bits), DType::kI32);
  return ir::Evaluate({dtype, shape}, {at, ir::Cast(code - ir::Integer(shift, DType::kI32), dtype)},
                      {ConstantOf(bytes)});
}

Results MatMulNBits(Call& call) {
  call.Ignore({"accuracy_level"});  // It only permits less precision.
  Value* a = call.Input(0);
  const int64_t bits = ReadBits(call);
  const int64_t size = ReadBlockSize(call, std::nullopt);
  const int64_t k = call.Int("K");
  const int64_t n = call.Int("N");
  if (k < 1 || n < 1 || !IsFloat(a->dtype()))
    throw GraphError("it needs floats, and a positive 'K' and 'N'");
  const Dim blocks = ir::CeilDiv(k, size);
  const auto by_block = [&](Value* x) { return ops::SwapAxes(ops::Reshape(x, {n, blocks}), 0, 1); };

  // The kernels' codes of eight bits are signed.
  const int64_t shift = bits == 8 ? 128 : 0;
  const Value* bytes = PackedAs(call.Input(1), {n, blocks * size}, bits);
  weights::BlockedMatrix matrix = {.codes = {bits == 8 ? weights::kI8 : weights::kU4,
                                             Transposed(bytes, bits, k, shift, DType::kI8)},
                                   .block = {size, 1},
                                   .scales = ConstantOf(by_block(call.Input(2)))};
  if (Value* zeros = call.OptionalInput(3)) {
    if (IsFloat(zeros->dtype())) throw GraphError("zero points that are floats are not supported");
    matrix.zero_points =
        Transposed(PackedAs(zeros, {n, blocks}, bits), bits, blocks, shift, DType::kF32);
  } else {
    const Expr middle = ir::Float(static_cast<double>((1 << (bits - 1)) - shift));
    matrix.zero_points =
        ir::Evaluate({DType::kF32, {blocks, n}}, {ir::NewPosition({blocks, n}), middle}, {});
  }
  Value* weight = call.graph().AddConstant(weights::Dequantized(a->dtype(), matrix));
  return ops::AddIfAny(ops::BroadcastMatmul(a, weight), call.OptionalInput(5));
}

// A tensor of a four-bit type in the form that uint8 has, with 8 added if it is signed.
Value* PackPairs(ir::Graph& graph, const weights::Codes& codes) {
  const Shape& shape = codes.bytes->type().shape;
  if (shape.empty() || codes.code.exponent_bits > 0)
    throw GraphError("it needs a tensor of integers");
  const Shape pairs = ops::With(shape, -1, ir::CeilDiv(shape.back(), 2));
  const Position at = ir::NewPosition(pairs);
  const auto code = [&](int side) {
    return ir::Load(0, DType::kU8,
                    ops::With(at, -1, ir::Min(2 * at.back() + side, shape.back() - 1)));
  };
  const Expr pair =
      ir::Call(Fn::kXor, {code(0) | code(1) * Byte(16), Byte(codes.code.is_signed ? 0x88 : 0)});
  return graph.AddConstant(ir::Evaluate({DType::kU8, pairs}, {at, pair}, {codes.bytes}));
}

// Only the rows that are looked up are unpacked.
Results GatherBlockQuantized(Call& call) {
  ir::Graph& graph = call.graph();
  const int64_t bits = ReadBits(call);
  const std::optional<weights::Codes> codes = call.FourBitInput(0);
  const std::optional<weights::Codes> zero_codes = call.FourBitInput(3);
  if (codes && bits != 4) throw GraphError("'bits' must be 4 for a type of four bits");
  Value* data = codes ? PackPairs(graph, *codes) : call.Input(0);
  Value* zeros = zero_codes ? PackPairs(graph, *zero_codes) : call.OptionalInput(3);
  const int64_t usual_zero = codes && !codes->code.is_signed ? 0 : 1 << (bits - 1);
  const int axis = call.Axis("gather_axis", 0, data->rank());
  const int along = call.Axis("quantize_axis", 1, data->rank());
  const int64_t size = ReadBlockSize(call, 128);
  const Shape table =
      codes ? codes->bytes->type().shape : ops::With(data->shape(), -1, data->dim(-1) * (8 / bits));
  const Shape blocks = ops::With(table, along, ir::CeilDiv(table[along], size));

  Value* indices = call.Input(1);
  Values operands = {PackedAs(data, table, bits), indices, ops::Reshape(call.Input(2), blocks)};
  if (zeros) operands.push_back(PackedAs(zeros, blocks, bits));
  const int end = axis + indices->rank();
  const auto element = [&](const auto& in, const Position& at) {
    return ops::AtIndex(graph, in[1](ops::Part(at, axis, end)), table[axis], [&](const Dim& index) {
      const Position place =
          ops::Join(ops::Join(ops::Part(at, 0, axis), {index}), ops::Part(at, end));
      const Position block = ops::With(place, along, place[along] / size);
      const Expr scale = in[2](block);
      const Expr zero = zeros ? CodeAt(in[3], block, bits) : Byte(usual_zero);
      return (ir::Cast(CodeAt(in[0], place, bits), scale->dtype) - ir::Cast(zero, scale->dtype)) *
             scale;
    });
  };
  const Shape shape =
      ops::Join(ops::Join(ops::Part(table, 0, axis), indices->shape()), ops::Part(table, axis + 1));
  return graph.Define("gather_quantized", operands, {operands[2]->dtype(), shape}, element);
}

// By the rows at `positions` of the tables of cosines and sines, which are inputs from `first` on.
Value* RotateAt(Call& call, Value* x, Value* positions, int first, bool interleaved) {
  RequireRank(call.Input(first), 2, "cos_cache");
  const int64_t given = call.Int("rotary_embedding_dim", 0);
  const Dim half = given > 0 ? given / 2 : call.Input(first)->dim(1);
  const auto rows = [&](Value* table) {
    call.graph().RequireLessEqual(half, table->dim(1),
                                  "the tables must be as wide as the rotation");
    return ops::Gather(ops::Slice(table, 1, 0, half), positions, 0);
  };
  return Rotate(x, rows(call.Input(first)), rows(call.Input(first + 1)), 2 * half, interleaved);
}

Results OrtRotaryEmbedding(Call& call) {
  if (call.Flag("is_packed_batching") || call.Float("scale", 1) != 1) {
    throw GraphError("'is_packed_batching' and 'scale' are not supported");
  }
  Value* input = call.Input(0);
  const int64_t heads = call.Int("num_heads", 0);
  Value* x = input;
  if (input->rank() == 3)
    x = ops::SplitHeads(input, heads > 0 ? heads : input->dim(2) / (2 * call.Input(2)->dim(1)));
  RequireRank(x, 4, "input");
  Value* positions = call.Input(1);
  // A lone number is the first position.
  if (positions->rank() < 2)
    positions = ops::Add(ops::Reshape(positions, {}), ops::Iota(call.graph(), x->dim(2)));
  Value* y = RotateAt(call, x, positions, 2, call.Flag("interleaved"));
  return input->rank() == 3 ? ops::MergeHeads(y) : y;
}

// [B, H, length, D]: the first `starts[b]` of each sequence's past, then the new ones, then zeros.
Value* Present(Value* past, Value* current, Value* starts, const Dim& length) {
  const Dim& count = current->dim(2);
  const Dim held = past ? past->dim(2) : 0;
  Values operands = {starts, current};
  if (past) operands.push_back(ops::Reshape(past, ops::With(current->shape(), 2, held)));
  const auto element = [&](const auto& in, const Position& at) {
    const Expr zero = ir::Float(0, current->dtype());
    return ir::Bind(
        in[0]({at[0]}), ir::Min(held, length - count) + 1,
        "'seqlens_k' must suit the past and 'total_sequence_length'", [&](const Dim& start) {
          const Dim index = at[2] - start;
          return ir::If(ir::Less(ir::Index(index), ir::Index(0)), past ? in[2](at) : zero,
                        ir::If(ir::Less(ir::Index(index), ir::Index(count)),
                               in[1](ops::With(at, 2, index)), zero));
        });
  };
  return current->graph->Define(
      "present", operands, {current->dtype(), ops::With(current->shape(), 2, length)}, element);
}

Values QueriesKeysAndValues(Call& call) {
  const int64_t heads = call.Int("num_heads");
  const int64_t shared = call.Int("kv_num_heads");
  RequireRank(call.Input(0), 3, "query");
  if (call.OptionalInput(1)) {
    return {ops::SplitHeads(call.Input(0), heads), ops::SplitHeads(call.Input(1), shared),
            ops::SplitHeads(call.Input(2), shared)};
  }
  Value* all = ops::SplitHeads(call.Input(0), heads + (2 * shared));
  return {ops::Slice(all, 1, 0, heads), ops::Slice(all, 1, heads, shared),
          ops::Slice(all, 1, heads + shared, shared)};
}

Results GroupQueryAttention(Call& call) {
  if (call.Int("smooth_softmax", 0) > 0 || call.Flag("qk_output")) {
    throw GraphError("'smooth_softmax' and 'qk_output' are not supported");
  }
  ir::Graph& graph = call.graph();
  const auto number = [&](const Dim& value) { return ops::FromDim(graph, value); };
  Values parts = QueriesKeysAndValues(call);
  const Dim batch = parts[0]->dim(0);
  const Dim count = parts[0]->dim(2);
  const Dim total = call.Sizes(6, "total_sequence_length").at(0);
  graph.RequireLessEqual(count, total, "'total_sequence_length' must count the new tokens");
  // 'seqlens_k' has the place of each sequence's last token. A prompt may be padded after that.
  Value* lasts = ops::Cast(ops::Reshape(call.Input(5), {batch}), DType::kI64);
  Value* starts = ops::Mul(ops::Sub(lasts, number(count - 1)), number(ir::Min(total - count, 1)));
  Value* places = ops::Add(ops::Unsqueeze(starts, {1}), ops::Iota(graph, count));

  const bool interleaved = call.Flag("rotary_interleaved");
  Value* positions = call.OptionalInput(9);
  for (const int table : {7, 8}) call.OptionalInput(table);
  for (int i = 0; i < 2 && call.Flag("do_rotary"); ++i) {
    parts[i] = RotateAt(call, parts[i], positions ? positions : places, 7, interleaved);
  }
  for (int i = 1; i < 3; ++i) {
    Value* past = call.OptionalInput(2 + i);
    parts[i] = Present(past, parts[i], starts, past ? ir::Max(total, past->dim(2)) : total);
  }

  Value* ages = ops::Sub(ops::Unsqueeze(places, {1, 3}), ops::Iota(graph, total));
  Value* visible = ops::LessEqual(number(0), ages);
  if (const int64_t window = call.Int("local_window_size", -1); window >= 0) {
    visible = ops::And(visible, ops::Less(ages, number(window)));
  }
  Value* bias = ops::BiasFrom(visible, -std::numeric_limits<double>::infinity(), parts[0]->dtype());
  Value* y = call.As(
      "Attention", {parts[0], ops::Slice(parts[1], 2, 0, total), ops::Slice(parts[2], 2, 0, total),
                    AddBiases(bias, call.OptionalInput(10))});
  return {ops::MergeHeads(y), parts[1], parts[2]};
}

}  // namespace

Rows OrtDecoderRows() {
  return {
      {"com.microsoft.GatherBlockQuantized", GatherBlockQuantized},
      {"com.microsoft.GroupQueryAttention", GroupQueryAttention,
       "No `smooth_softmax`, `head_sink`, `qk_output` or quantised cache. It copies the past."},
      {"com.microsoft.MatMulNBits", MatMulNBits, "No `g_idx`, or zero points that are floats."},
      {"com.microsoft.RotaryEmbedding", OrtRotaryEmbedding, "No `is_packed_batching` or `scale`."},
  };
}

}  // namespace hvm::onnx
