// What the templates of a decoder's recurrent layers are told on either target.
#pragma once

#include "compiler/codegen/problem_writer.h"
#include "compiler/fusion/fused.h"

namespace hvm::codegen {

// What both operators have in common.
struct SlotView {
  // The node's own operands end at `end`.
  SlotView(const fusion::Fused& fused, int end);

  // Adds what compiler/kernels/common/slots.hpp reads.
  void AddSlots(ProblemWriter& writer) const;
  fusion::Reader Operand(int index) const;
  const ir::Shape& ShapeOf(int index) const { return fused.root().operands[index]->shape(); }

  const fusion::Fused& fused;
  int end;
  bool ragged;  // Or else each sequence has one token.
  ir::Dim tokens, sequences;
  fusion::Writer out;
};

struct ShortConvView : SlotView {
  explicit ShortConvView(const fusion::Fused& fused);

  // Adds all that compiler/kernels/common/short_conv.hpp reads.
  void Describe(ProblemWriter& writer, int lanes) const;
  // How many tiles of tokens there are.
  ir::Dim Tiles() const;

  int64_t channels;
};

struct ScanView : SlotView {
  explicit ScanView(const fusion::Fused& fused);

  // Adds the slots, the sizes, the options, and the readers LogDecay and Rate.
  void Describe(ProblemWriter& writer) const;

  int64_t heads, key_size, value_size;
};

}  // namespace hvm::codegen
