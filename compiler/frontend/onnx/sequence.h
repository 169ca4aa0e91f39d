// ONNX's sequences of tensors, in terms of tensors. One whose length is known is a list of values,
// and costs nothing. Any other, such as one that a Loop appends to, is packed into two tensors.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::onnx {

// What is known of a packed sequence at compile time.
struct SequenceType {
  DType dtype = DType::kF32;
  // Each element is packed with this axis first, so that splitting and joining along it are views.
  int axis = 0;
  // The sizes that all its elements share. Nothing if it can have no element.
  std::optional<std::vector<std::optional<ir::Dim>>> shape;

  // The type that has both this one's sequences and the other's.
  SequenceType Union(const SequenceType& other) const;
  bool operator==(const SequenceType&) const = default;
};

class Sequence {
 public:
  Sequence(ir::Graph& graph, DType dtype, std::vector<ir::Value*> items);
  // `data` has the elements' own elements in a row. `table` has a row of i64 for each element:
  // where it starts in `data`, and its shape.
  Sequence(SequenceType type, ir::Value* data, ir::Value* table);

  // Into parts of `length` along `axis`, the last perhaps shorter. Unless they `keep` the axis, the
  // length is 1.
  static Sequence Split(ir::Value* x, int axis, const ir::Dim& length, bool keep);
  // Into parts of the `lengths` in a tensor.
  static Sequence Split(ir::Value* x, int axis, ir::Value* lengths);

  bool is_packed() const { return is_packed_; }
  Sequence Packed() const;
  const SequenceType& type() const { return type_; }
  // A list's elements, or else the data and the table.
  const std::vector<ir::Value*>& tensors() const { return tensors_; }
  // The same, with `tensors` of another graph in place of its own.
  Sequence With(ir::Graph& graph, std::vector<ir::Value*> tensors) const;

  ir::Dim length() const;
  // A negative position counts from the end. A packed sequence changes only at its end.
  ir::Value* At(const ir::Dim& position) const;
  Sequence Insert(ir::Value* x, const ir::Dim& position) const;
  Sequence Erase(const ir::Dim& position) const;
  ir::Value* Concat(int64_t axis) const;
  ir::Value* Stack(int64_t axis) const;

 private:
  ir::Value* data() const { return tensors_[0]; }
  ir::Value* table() const { return tensors_[1]; }
  int rank() const;
  ir::Dim FromStart(const ir::Dim& position, const ir::Dim& places) const;
  ir::Value* Column(int column) const;
  ir::Dim Entry(const ir::Dim& row, int column) const;
  ir::Dim SharedSize(int axis) const;

  ir::Graph* graph_;
  SequenceType type_;  // Of a list, only the element type.
  std::vector<ir::Value*> tensors_;
  bool is_packed_;
};

}  // namespace hvm::onnx
