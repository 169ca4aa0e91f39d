// Writes the `struct Problem` that a kernel template is instantiated with: the kernel's arguments
// as fields, and its sizes, operands and epilogue as methods. The text is the same C++ for both
// targets, over the vocabulary of compiler/kernels/common/prelude.h.
//
//   struct Problem {
//     using Index = i32;
//     const f16* b0;  f16* b1;  Index s0;
//     HVM_INLINE Index Rows() const { return 12 * s0; }
//     HVM_INLINE Pack<f32, 8> Read(Index row, Index column) const { ... }
//     HVM_INLINE auto Write(Index row, Index column) const { ...; return [=](x) { ... }; }
//   };
//
// A method handles `lanes` adjacent values of its last parameter, the first of which is a multiple
// of `lanes`. All must be in range: see Lanes. It moves them as one vector wherever it can prove
// them adjacent and aligned.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/codegen/launch.h"
#include "compiler/fusion/fused.h"

namespace hvm::codegen {

// "f32", "i64", "bool": the type's name in kernels.
std::string TypeName(DType dtype);

// The largest power of two, at most `limit`, that is known to divide `extent`.
int Lanes(const ir::Dim& extent, int limit);

// The range of each of a method's parameters.
struct Domain {
  ir::Shape extents;
  int lanes = 1;
};

// If each `lanes` elements that `read` gives are an aligned vector in memory, or else all zero, the
// type that they are stored in. Without `aligned`, they need only be adjacent.
std::optional<DType> AddressableAs(const fusion::Fused& fused, const Domain& domain,
                                   const fusion::Reader& read, bool aligned = true);

enum class IndexWidth : uint8_t {
  kWide,
  kNarrow,  // i32, under guards, unless the typical sizes need more.
};

class ProblemWriter {
 public:
  ProblemWriter(const fusion::Fused& fused, IndexWidth width);
  ~ProblemWriter();

  // static constexpr int name = value;
  void AddConstant(const std::string& name, int64_t value);
  // static constexpr double name = value;
  void AddReal(const std::string& name, double value);
  // using name = type;
  void AddType(const std::string& name, const std::string& type);
  // Index name() const;
  void AddSize(const std::string& name, const ir::Dim& size);
  // Index name; an argument even if it is constant, so that it does not change the source.
  void AddField(const std::string& name, const ir::Dim& value);
  // A field that points to a packed weight (const), to scratch, or to a value such as state, which
  // the template addresses itself.
  void AddPointer(const std::string& name, DType dtype, Argument argument);

  // Pack<T, lanes> name(Index...) const; where T is the expression's type.
  void AddReader(const std::string& name, const Domain& domain, const fusion::Reader& read);
  // Address<T> name(Index...) const; for what is AddressableAs T.
  void AddAddress(const std::string& name, const Domain& domain, const fusion::Reader& read);
  // auto name(Index...) const; starts the loads that the store needs, and returns a function that
  // finishes it, given the anchor's results as a Pack<T, lanes> (T is their compute type). In a
  // group with no anchor it stores at once, and returns nothing. If the group is paired, `domain`
  // is still that of the anchor's results, and its lanes must be even.
  void AddWriter(const std::string& name, const Domain& domain, const fusion::Writer& write);
  // auto name(Index...) const; likewise, but its function returns what `read` makes of a
  // Pack<f32, lanes> in place of kAnchorResult, as another: the output of Group::offer.
  void AddFinisher(const std::string& name, const Domain& domain, const fusion::Reader& read);

  // The source: an include of `header`, the problem, and an entry point that makes a `problem` of
  // its arguments and runs `call`, all in the namespace hvm::kernel. On the CPU, `call` can also
  // use `x`, `y`, `z` and `scratch`; on a GPU, `launch_bounds` are the entry point's.
  struct Entry {
    std::string header;
    std::string call;
    std::string launch_bounds;  // Empty on the CPU.
    std::string definitions;    // Code at global scope, between the problem and the entry point.
  };
  // Fills in the source, the arguments and the kernel's name, and adds to the schedule's guards.
  Launch Finish(const Entry& entry, Schedule& schedule);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace hvm::codegen
