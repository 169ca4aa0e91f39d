// Where a decoder's body, which is a family's own, meets the shell that all decoders share.
#pragma once

#include <cstdint>
#include <functional>

#include "compiler/ir/graph.h"
#include "compiler/ops/recurrent_layers.h"

namespace hvm::hf {

// How one layer attends. Its window decides the kind of state that it needs.
struct Attending {
  double scale = 1;     // Of the scores.
  int64_t window = 0;   // The most keys that a token sees, its own included. 0 is full attention.
  bool causal = true;   // If not, which only Texts allows, the window reaches as far both ways.
  double soft_cap = 0;  // Unless 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
  // f32[heads], or null: the score of one more key, whose value is zero.
  ir::Value* sinks = nullptr;
};

// One step of a decoder: T tokens of any number of sequences. The shell owns whatever outlives it.
class Step {
 public:
  virtual ~Step() = default;

  virtual ir::Value* tokens() const = 0;     // i32[T]
  virtual ir::Value* positions() const = 0;  // i32[T]

  // Attention to the sequence so far. Each call is a layer with keys and values of its own,
  // unless it has the very `k` and `v` and the window of an earlier call, whose cache it then
  // shares.
  //   q [T, heads, D]   k [T, kv_heads, D]   v [T, kv_heads, D]   ->   [T, heads, D]
  virtual ir::Value* Attend(ir::Value* q, ir::Value* k, ir::Value* v, const Attending& how) = 0;

  // Recurrent layers, as ops::ShortConv and ops::GatedScan. Each call has a state of its own.
  virtual ir::Value* Convolve(ir::Value* x, ir::Value* taps) = 0;
  virtual ir::Value* Scan(const ops::Scanned& x, const ops::ScanOptions& how) = 0;

  // The rows of x[T, ...] whose logits are wanted.
  virtual ir::Value* OutputRows(ir::Value* x) = 0;
};

// Gives the f32 logits of the step's output rows. The shell calls it several times, and it must ask
// for the same state in the same order each time.
using Body = std::function<ir::Value*(Step&)>;

}  // namespace hvm::hf
