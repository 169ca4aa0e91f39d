#include "compiler/ops/recurrent_layers.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/anchors.h"
#include "schema/step.h"

namespace hvm::ops {
namespace {

constexpr int64_t kMaxConvTaps = 8;
constexpr int64_t kStateVector = 4;

ir::Value* AddSlotNode(ir::Node node, const ir::TensorType& type, const SlotBatch& batch,
                       int64_t offset, const StateSize& state) {
  namespace decoder = schema::decoder;
  const ir::Value& cache = *batch.cache;
  const ir::Dim sequences = batch.starts ? batch.pages->dim(0) : type.shape[0];
  const int64_t page = cache.dim(-1).offset();
  const int64_t slot_pages = batch.pages->dim(-1).offset() / decoder::kSlots;
  RequireType(&cache, {DType::kF32, {cache.dim(0), page}}, "the recurrent pool");
  RequireType(batch.pages, {DType::kI32, {sequences, decoder::kSlots * slot_pages}},
              "the state's pages");
  RequireType(batch.snapshot_tokens, {DType::kI32, {sequences, decoder::kMaxSnapshots}},
              "the snapshots' tokens");
  if (page % state.row != 0 || offset < 0 || offset % state.row != 0 ||
      offset + (state.rows * state.row) > slot_pages * page) {
    throw ir::GraphError(absl::StrCat(state.rows, " rows of ", state.row, " floats do not fit at ",
                                      offset, " in ", slot_pages, " pages of ", page));
  }
  cache.graph->RequireLessEqual(1, cache.dim(0), "the recurrent pool must have a page");

  node.attributes["offset"] = offset;
  node.operands.insert(node.operands.begin(), batch.cache);
  node.operands.insert(node.operands.end(), {batch.pages, batch.snapshot_tokens});
  if (batch.starts) {
    RequireType(batch.starts, {DType::kI32, {sequences + 1}}, "the starts");
    node.operands.push_back(batch.starts);
  }
  return cache.graph->AddNode(std::move(node), {type})->result();
}

}  // namespace

StateSize StateOfShortConv(const ir::Value* x, const ir::Value* taps) {
  const int64_t width = taps->dim(0).offset();
  const int64_t channels = taps->dim(-1).offset();
  if (width < 2 || width > kMaxConvTaps || channels % kStateVector != 0) {
    throw ir::GraphError(absl::StrCat(
        "a short convolution has ", width, " taps and ", channels, " channels; only 2 to ",
        kMaxConvTaps, " taps and multiples of ", kStateVector, " channels are supported"));
  }
  if (!taps->constant) throw ir::GraphError("a short convolution's taps must be a weight");
  RequireType(x, {x->dtype(), {x->dim(0), channels}}, "the convolution's input");
  RequireType(taps, {x->dtype(), {width, channels}}, "the convolution's taps");
  return {(width - 1) * channels / kStateVector, kStateVector};
}

ir::Value* ShortConv(ir::Value* x, ir::Value* taps, const SlotBatch& batch, int64_t offset) {
  return AddSlotNode({.op = "short_conv", .operands = {x, taps}}, x->type, batch, offset,
                     StateOfShortConv(x, taps));
}

StateSize StateOfGatedScan(const Scanned& x) {
  const ir::Dim& tokens = x.v->dim(0);
  const int64_t groups = x.k->dim(1).offset();
  const int64_t heads = x.v->dim(1).offset();
  const int64_t key_size = x.k->dim(-1).offset();
  const int64_t value_size = x.v->dim(-1).offset();
  for (const int64_t size : {key_size, value_size}) {
    if (size > 0 && size % 8 == 0 && size <= kMaxHeadSize) continue;
    throw ir::GraphError(absl::StrCat("a recurrent layer's head or state size is ", size,
                                      "; only multiples of 8 up to ", kMaxHeadSize,
                                      " are supported"));
  }
  if (groups < 1 || heads % groups != 0) {
    throw ir::GraphError(absl::StrCat("a recurrent layer has ", heads, " heads, which its ", groups,
                                      " groups of keys do not divide"));
  }
  const DType dtype = x.v->dtype();
  RequireType(x.q, {dtype, {tokens, groups, key_size}}, "the queries");
  RequireType(x.k, {dtype, {tokens, groups, key_size}}, "the keys");
  RequireType(x.v, {dtype, {tokens, heads, value_size}}, "the values");
  RequireType(x.log_decay, {DType::kF32, {tokens, heads}}, "the decays");
  RequireType(x.rate, {DType::kF32, {tokens, heads}}, "the rates");
  return {heads * value_size, key_size};
}

// Prompts split a head among blocks, so only a step of single tokens can normalise it on the way.
ir::Value* GatedScan(const Scanned& x, const ScanOptions& options, const SlotBatch& batch,
                     int64_t offset) {
  const bool norm_follows = options.head_epsilon >= 0 && batch.starts != nullptr;
  ir::Value* y =
      AddSlotNode({.op = "gated_scan",
                   .attributes = {{"delta_rule", int64_t{options.delta_rule}},
                                  {"scale", options.scale},
                                  {"key_epsilon", options.key_epsilon},
                                  {"head_epsilon", norm_follows ? -1.0 : options.head_epsilon}},
                   .operands = {x.q, x.k, x.v, x.log_decay, x.rate}},
                  x.v->type, batch, offset, StateOfGatedScan(x));
  return norm_follows ? Normalize(y, options.head_epsilon, /*center=*/false) : y;
}

}  // namespace hvm::ops
