// A whole recurrent layer as one operator, for the GPUs that can keep its state on chip.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace hvm::ops {

// With the usual activations, and ONNX's order of gates. A GRU applies its reset gate after the
// recurrent product, as PyTorch's does. compiler/kernels/cuda/recurrence.cuh has the formulas.
enum class Cell : uint8_t { kRnn, kGru, kLstm };

// T is the time, D the directions, B the batch, G the gates, and H the size of a state.
struct RecurrentLayer {
  Cell cell;
  ir::Value* inputs;   // [D, T, B, G * H]: each step's input, projected.
  ir::Value* weights;  // [D, H, G * H], a constant.
  ir::Value* bias;     // [D, G * H], for the recurrent product.
  ir::Value* initial;  // [states, D, B, H]
  ir::Value* active;   // bool[T, B]. Where it is false, the states stay as they are.
  bool reversed;       // Whether the first direction runs backwards. A second always does.
};
enum RecurrenceOperand : uint8_t {
  kRecurrentInputs,
  kRecurrentWeights,
  kRecurrentBias,
  kRecurrentInitial,
  kRecurrentActive,
};

// "recurrence": the first `kept` states after each step, as [kept, T, D, B, H]. Only some targets
// run it, so it must reach the outputs through Prefer. Attributes: "cell" and "reversed" (int64_t).
ir::Value* Recurrence(const RecurrentLayer& layer, int64_t kept);

// "prefer": `portable`, unless a pass finds that the target can run `recurrence`, from which `fast`
// is made. The two must be equal but for rounding.
ir::Value* Prefer(ir::Value* recurrence, ir::Value* fast, ir::Value* portable);

}  // namespace hvm::ops
