#include "compiler/frontend/onnx/sequence.h"

#include <algorithm>
#include <utility>

#include "compiler/frontend/onnx/call.h"
#include "compiler/frontend/onnx/selectors.h"
#include "compiler/ir/limits.h"
#include "compiler/ops/assemble.h"
#include "compiler/ops/constants.h"
#include "compiler/ops/control.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/gather.h"
#include "compiler/ops/reduce.h"
#include "compiler/ops/views.h"

namespace hvm::onnx {
namespace {

using ir::Dim;
using ir::Expr;
using ir::GraphError;
using ir::Position;
using ir::Shape;
using ir::Value;

// An empty sequence does not say what rank it will hold, so every table has room for this one.
constexpr int kMaxPackedRank = 8;
constexpr int kTableColumns = 1 + kMaxPackedRank;
// More parts than this are packed, although their number is known.
constexpr int64_t kMaxListedParts = 1024;

Value* InARow(Value* x, int axis) {
  return ops::Reshape(axis == 0 ? x : ops::MoveAxis(x, axis, 0), {ir::ElementCount(x->shape())});
}

Shape AxisFirst(Shape shape, int axis) {
  if (axis > 0) std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
  return shape;
}

// The inverse of InARow.
Value* Unpack(Value* row, const Shape& shape, int axis) {
  Value* x = ops::Reshape(row, AxisFirst(shape, axis));
  return axis == 0 ? x : ops::MoveAxis(x, 0, axis);
}

Value* TableRow(ir::Graph& graph, const Dim& start, const Shape& shape) {
  ir::CheckLimit("an element of a sequence", std::ssize(shape), "axes", kMaxPackedRank);
  Shape row = ops::Join({start}, shape);
  row.resize(kTableColumns);
  return ops::Reshape(ops::FromDims(graph, row), {1, kTableColumns});
}

SequenceType TypeOf(DType dtype, const Shape& shape, int axis) {
  return {dtype, axis, {{shape.begin(), shape.end()}}};
}

// `x` in parts along `axis`, each of which is like `part` but for its size there.
Sequence PackParts(Value* x, int axis, Value* starts, Value* lengths, SequenceType type,
                   const Shape& part) {
  const bool keeps_axis = std::ssize(part) == x->rank();
  const Dim slice = ir::ElementCount(ops::With(x->shape(), axis, 1));
  const auto entry = [&](const auto& in, const Position& at) {
    const auto is_column = [&](int column) {
      return ir::Equal(ir::Index(at[1]), ir::Index(column));
    };
    const Expr size = in[2]({0, at[1]});
    return ir::Select(is_column(0), in[0]({at[0]}) * ir::Index(slice),
                      keeps_axis ? ir::Select(is_column(1 + axis), in[1]({at[0]}), size) : size);
  };
  ir::Graph& graph = *x->graph;
  Value* table = graph.Define("table", {starts, lengths, TableRow(graph, 0, part)},
                              {DType::kI64, {starts->dim(0), kTableColumns}}, entry);
  return {std::move(type), InARow(x, axis), table};
}

// The size of every entry, if `lengths` is one number repeated.
std::optional<double> RepeatedNumber(const Value* lengths) {
  const ir::Node* node = lengths->producer;
  return node != nullptr && node->op == "expand" ? ops::AsScalar(node->operands[0]) : std::nullopt;
}

// Joins elements [outer, lengths[e], inner], which lie one after another, along their middle axis.
Value* Interleave(Value* data, Value* lengths, const Shape& shape) {
  ir::Graph& graph = *data->graph;
  Value* ends = ops::CumSum(lengths, 0, /*exclusive=*/false, /*reverse=*/false);
  Value* passed = ops::LessEqual(ends, ops::Unsqueeze(ops::Iota(graph, shape[1]), {1}));
  Value* owners = ops::Reduce(ir::Fn::kAdd, ops::Cast(passed, DType::kI64), {1}, /*keep=*/false);
  const auto element = [&](const auto& in, const Position& at) {
    const Expr length = in[1]({at[1]});
    const Expr first = in[2]({at[1]}) - length;
    const Expr row = first * ir::Index(shape[0] - 1) + length * ir::Index(at[0]) + ir::Index(at[1]);
    return ir::Bind(row * ir::Index(shape[2]) + ir::Index(at[2]), data->dim(0), "",
                    [&](const Dim& index) { return in[0]({index}); });
  };
  return graph.Define("interleave",
                      {data, ops::Gather(lengths, owners, 0), ops::Gather(ends, owners, 0)},
                      {data->dtype(), shape}, element);
}

}  // namespace

SequenceType SequenceType::Union(const SequenceType& other) const {
  if (dtype != other.dtype) throw GraphError("a sequence's elements must have one type");
  if (!shape || !other.shape) return shape ? *this : other;
  if (shape->size() != other.shape->size() || axis != other.axis) {
    throw GraphError(
        "a sequence whose length varies must have elements of one rank, which are split along one "
        "axis");
  }
  SequenceType both = *this;
  for (size_t i = 0; i < shape->size(); ++i) {
    if (shape->at(i) != other.shape->at(i)) both.shape->at(i).reset();
  }
  return both;
}

Sequence::Sequence(ir::Graph& graph, DType dtype, std::vector<Value*> items)
    : graph_(&graph), type_{dtype}, tensors_(std::move(items)), is_packed_(false) {
  for (const Value* item : tensors_) type_ = type_.Union({item->dtype()});
}

Sequence::Sequence(SequenceType type, Value* data, Value* table)
    : graph_(data->graph), type_(std::move(type)), tensors_{data, table}, is_packed_(true) {}

Sequence Sequence::Split(Value* x, int axis, const Dim& length, bool keep) {
  ir::Graph& graph = *x->graph;
  graph.RequireLessEqual(1, length, "the parts must not be empty");
  const Dim& whole = x->dim(axis);
  const Dim count = ir::CeilDiv(whole, length);
  if (count.constant() && count.offset() <= kMaxListedParts) {
    Values parts;
    for (int64_t i = 0; i < count.offset(); ++i) {
      Value* part = ops::Slice(x, axis, i * length, ir::Min(length, whole - i * length));
      parts.push_back(keep ? part : ops::Squeeze(part, {axis}));
    }
    return {graph, x->dtype(), parts};
  }
  Shape part = ops::With(x->shape(), axis, length);
  if (!keep) part.erase(part.begin() + axis);
  SequenceType type = TypeOf(x->dtype(), part, keep ? axis : 0);
  if (keep && whole % length != 0) type.shape->at(axis).reset();
  Value* starts = ops::Iota(graph, count, 0, length);
  Value* lengths =
      ops::Min(ops::Sub(ops::FromDim(graph, whole), starts), ops::FromDim(graph, length));
  return PackParts(x, axis, starts, lengths, type, part);
}

Sequence Sequence::Split(Value* x, int axis, Value* lengths) {
  ir::Graph& graph = *x->graph;
  const std::string message = "the parts' sizes must add up to the axis";
  const Dim& count = lengths->dim(0);
  if (const std::optional<double> length = RepeatedNumber(lengths); length >= 1) {
    graph.RequireEqual(count * static_cast<int64_t>(*length), x->dim(axis), message);
    return Split(x, axis, static_cast<int64_t>(*length), /*keep=*/true);
  }
  if (count.constant() && count.offset() <= kMaxListedParts) {
    Values parts;
    Dim start = 0;
    for (const Dim& length : SizesOf(lengths, "split")) {
      parts.push_back(ops::Slice(x, axis, start, length));
      start = start + length;
    }
    graph.RequireEqual(start, x->dim(axis), message);
    return {graph, x->dtype(), parts};
  }
  lengths = ops::Cast(lengths, DType::kI64);
  // With a negative entry, the two sums differ.
  for (Value* sizes : {lengths, ops::Abs(lengths)}) {
    Value* total = ops::Reduce(ir::Fn::kAdd, sizes, {0}, /*keep=*/false);
    graph.RequireEqual(DimsOf(total, "split").front(), x->dim(axis), message);
  }
  SequenceType type = TypeOf(x->dtype(), x->shape(), axis);
  type.shape->at(axis).reset();
  Value* starts = ops::CumSum(lengths, 0, /*exclusive=*/true, /*reverse=*/false);
  return PackParts(x, axis, starts, lengths, type, x->shape());
}

Sequence Sequence::Packed() const {
  if (is_packed_) return *this;
  const auto nothing = [&](DType dtype, const Shape& shape) {
    return graph_->AddElements({dtype, shape}, {});
  };
  Values rows = {nothing(type_.dtype, {0})};
  Values entries = {nothing(DType::kI64, {0, kTableColumns})};
  SequenceType type = type_;
  Dim start = 0;
  for (Value* item : tensors_) {
    type = type.Union(TypeOf(item->dtype(), item->shape(), 0));
    rows.push_back(InARow(item, 0));
    entries.push_back(TableRow(*graph_, start, item->shape()));
    start = start + rows.back()->dim(0);
  }
  return {type, ops::Concat(rows, 0), ops::Concat(entries, 0)};
}

Sequence Sequence::With(ir::Graph& graph, std::vector<Value*> tensors) const {
  Sequence other = *this;
  other.graph_ = &graph;
  other.tensors_ = std::move(tensors);
  return other;
}

Dim Sequence::length() const { return is_packed_ ? table()->dim(0) : std::ssize(tensors_); }

int Sequence::rank() const {
  if (!type_.shape) throw GraphError("the sequence is empty");
  return static_cast<int>(type_.shape->size());
}

Dim Sequence::FromStart(const Dim& position, const Dim& places) const {
  const std::string message = "the position must be within the sequence";
  Dim index = position + IsNegative(position) * length();
  graph_->RequireLessEqual(0, index, message);
  graph_->RequireLessEqual(index + 1, places, message);
  return index;
}

Value* Sequence::Column(int column) const {
  return ops::Squeeze(ops::Slice(table(), 1, column, 1), {1});
}

Dim Sequence::Entry(const Dim& row, int column) const {
  return ops::Read(ops::Slice(Column(column), 0, row, 1), "size", {}).front();
}

Dim Sequence::SharedSize(int axis) const {
  if (const std::optional<Dim>& known = type_.shape->at(axis)) return *known;
  const auto extreme = [&](ir::Fn fn) {
    return ops::Read(ops::Reduce(fn, Column(1 + axis), {0}, /*keep=*/false), "size", {}).front();
  };
  Dim size = extreme(ir::Fn::kMax);
  graph_->RequireEqual(extreme(ir::Fn::kMin), size, "the elements must be alike to be joined");
  return size;
}

Value* Sequence::At(const Dim& position) const {
  if (!is_packed_ && !position.constant()) return Packed().At(position);
  const Dim index = FromStart(position, length());
  if (!is_packed_) return tensors_[index.offset()];
  Shape shape;
  bool is_uniform = true;
  for (int axis = 0; axis < rank(); ++axis) {
    const std::optional<Dim>& known = type_.shape->at(axis);
    shape.push_back(known ? *known : Entry(index, 1 + axis));
    is_uniform = is_uniform && known;
  }
  const Dim count = ir::ElementCount(shape);
  const Dim start = is_uniform ? index * count : Entry(index, 0);
  return Unpack(ops::Slice(data(), 0, start, count), shape, type_.axis);
}

Sequence Sequence::Insert(Value* x, const Dim& position) const {
  if (!is_packed_ && !position.constant()) return Packed().Insert(x, position);
  const Dim index = FromStart(position, length() + 1);
  if (!is_packed_) {
    Values items = tensors_;
    items.insert(items.begin() + index.offset(), x);
    return {*graph_, type_.dtype, items};
  }
  graph_->RequireEqual(index, length(), "a sequence whose length varies grows only at its end");
  SequenceType type = type_.Union(TypeOf(x->dtype(), x->shape(), type_.axis));
  return {std::move(type), ops::Concat({data(), InARow(x, type_.axis)}, 0),
          ops::Concat({table(), TableRow(*graph_, data()->dim(0), x->shape())}, 0)};
}

Sequence Sequence::Erase(const Dim& position) const {
  if (!is_packed_ && !position.constant()) return Packed().Erase(position);
  const Dim index = FromStart(position, length());
  if (!is_packed_) {
    Values items = tensors_;
    items.erase(items.begin() + index.offset());
    return {*graph_, type_.dtype, items};
  }
  graph_->RequireEqual(index + 1, length(),
                       "a sequence whose length varies shrinks only at its end");
  return {type_, ops::Slice(data(), 0, 0, Entry(index, 0)), ops::Slice(table(), 0, 0, index)};
}

Value* Sequence::Concat(int64_t axis) const {
  graph_->RequireLessEqual(1, length(), "the sequence must not be empty");
  if (!is_packed_) return ops::Concat(tensors_, ops::ResolveAxis(axis, tensors_[0]->rank()));
  const int along = ops::ResolveAxis(axis, rank());
  Shape shape;
  for (int other = 0; other < rank(); ++other)
    shape.push_back(other == along ? 0 : SharedSize(other));
  const std::optional<Dim>& each = type_.shape->at(along);
  Value* lengths = Column(1 + along);
  shape[along] =
      each ? *each * length()
           : ops::Read(ops::Reduce(ir::Fn::kAdd, lengths, {0}, /*keep=*/false), "size", {}).front();
  if (along == type_.axis) return Unpack(data(), shape, along);
  const Shape packed = AxisFirst(shape, type_.axis);
  const int middle = along < type_.axis ? along + 1 : along;
  const Shape three = {ir::ElementCount(ops::Part(packed, 0, middle)), packed[middle],
                       ir::ElementCount(ops::Part(packed, middle + 1))};
  return Unpack(Interleave(data(), lengths, three), shape, type_.axis);
}

Value* Sequence::Stack(int64_t axis) const {
  graph_->RequireLessEqual(1, length(), "the sequence must not be empty");
  if (!is_packed_) {
    Values slices;
    for (Value* item : tensors_) slices.push_back(ops::Unsqueeze(item, {axis}));
    return ops::Concat(slices, ops::ResolveAxis(axis, slices[0]->rank()));
  }
  Shape shape;
  for (int other = 0; other < rank(); ++other) shape.push_back(SharedSize(other));
  Value* all = ops::Reshape(data(), ops::Join({length()}, AxisFirst(shape, type_.axis)));
  if (type_.axis > 0) all = ops::MoveAxis(all, 1, 1 + type_.axis);
  return ops::MoveAxis(all, 0, ops::ResolveAxis(axis, all->rank()));
}

}  // namespace hvm::onnx
