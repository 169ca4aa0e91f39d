// What the compiler knows of an operator beyond its definition. Passes, fusion, schedules and
// lowering ask here, so that a new operator is one row of traits.cc. Only a pattern that looks for
// one operator compares names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace hvm::ir {

// What runs a node that is the root of its group: a kernel template, or bytecode.
enum class Anchor : uint8_t {
  kNone,  // Each element is computed by its definition, reductions and all.
  kMatmul,
  kConvolution,
  kAttention,
  kPagedAttention,
  kRecurrence,
  kShortConv,
  kGatedScan,
  kRoute,
  kSample,
  kSoftmax,
  kLogSoftmax,
  kNormalize,
  kGroupNormalize,
  kReduce,
  kArgSort,
  kLastUpdate,
  kCustom,  // A user's kernel: see compiler/ops/custom.h.
  kRead,
  kIf,
  kLoop,
  kUnknown,  // It has neither a row nor a definition, so no target can run it.
};

// How an anchor's template reads an operand, which decides what may compute it on the fly.
enum class Access : uint8_t {
  kOnce,      // Any arithmetic.
  kRepeated,  // Each element is read several times, so only cheap arithmetic.
  kCopied,    // By cp.async or TMA, never through registers, so only views and padding.
  kStored,    // Nothing.
};

// How a float operand is best stored under a two-byte `--dtype`.
enum class Precision : uint8_t {
  kAny,
  kNarrow,  // It is multiplied and summed, as on tensor cores.
  kWide,    // It may be beyond f16's range, as scores, masks and squares are.
};

// What an operand is to its operator.
struct Role {
  Access access = Access::kOnce;
  Precision precision = Precision::kAny;
  bool in_rows = false;   // It is read along its last axis, which should be the contiguous one.
  bool is_table = false;  // Its rows are looked up, as an embedding's are.
  bool is_state = false;  // It is an input of the function, and is written in place.
};

// What can be said of the size of a result's elements.
enum class Range : uint8_t {
  kLikeOperands,
  kRescaled,   // It owes little to the operands', as after a norm.
  kUnbounded,  // Ordinary operands can take it beyond f16's, as in a sum or an exponential.
};

enum class Effect : uint8_t {
  kNone,
  kStores,       // Its result is stored, so nothing is folded, simplified or fused across it.
  kWritesState,  // One of its roles is state.
  kControl,      // It becomes bytecode, and may have regions and define symbols.
};

// How an operator moves its one operand's elements, where its definition does not show that.
enum class Motion : uint8_t {
  kOther,
  kReshape,     // They keep their row-major order.
  kPaddedView,  // It is a view, but for the zeros of its padding.
};

// The axes along which the output channels lie. A negative one counts from the end.
struct Channels {
  int weight;
  int result;
};

struct Traits {
  Anchor anchor = Anchor::kNone;
  std::vector<Role> roles = {Role()};  // Of its operands in turn. The last serves for any others.
  Range range = Range::kLikeOperands;
  Effect effect = Effect::kNone;
  Motion motion = Motion::kOther;
  bool takes_epilogue = true;
  bool writes_rows = false;  // Its result is row-major, whatever its operands' layout.
  bool commutes = false;
  // For a linear layer, whose second operand is its weight.
  std::optional<Channels> channels;
};

// A node that has this attribute calls a user's operator, whatever its name.
inline constexpr char kCustomSource[] = "@source";

// An operator that has a definition needs no row: it gets the defaults.
const Traits& TraitsOf(const Node& node);
const Role& RoleOf(const Node& node, size_t operand);

inline bool IsControl(const Node& node) { return TraitsOf(node).effect == Effect::kControl; }
inline bool IsBarrier(const Node& node) { return TraitsOf(node).effect == Effect::kStores; }

}  // namespace hvm::ir
