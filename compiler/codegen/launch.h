// What a target makes of a fused group: kernels' sources, and how to launch them.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/constant.h"
#include "compiler/ir/graph.h"
#include "schema/program.h"

namespace hvm::codegen {

// The kernel's arguments. Those that are not integers are pointers, aligned to 16 bytes.
struct Stored {  // A value as its storage says; for a constant, a weight.
  const ir::Value* value;
};
struct Packed {  // A weight in a form that the schedule chose.
  const ir::Value* source;
  std::string form;  // Names the form: one source in one form is stored once.
  ir::ConstantPtr constant;
  // Where element [k, n] of a matrix is in `constant`. Null if the form changes the elements.
  std::function<ir::Position(const ir::Dim& k, const ir::Dim& n)> locate;
};
struct Scratch {  // An index into Schedule::scratch_bytes.
  int index;
};
struct StatusWord {};
struct ErrorCode {  // The i32 that stands for this message in the status word.
  std::string message;
};
struct Size {
  ir::Dim value;
  bool wide;  // i64 rather than i32.
};
using Argument = std::variant<Stored, Packed, Scratch, StatusWord, ErrorCode, Size>;

inline schema::ParameterKind KindOf(const Argument& argument) {
  using enum schema::ParameterKind;
  if (const auto* size = std::get_if<Size>(&argument)) return size->wide ? kI64 : kI32;
  return std::holds_alternative<ErrorCode>(argument) ? kI32 : kPointer;
}

struct Launch {
  // Defines one entry point, called HVM_ENTRY, and includes only headers under compiler/kernels/.
  // Groups that differ only in their weights have equal sources.
  std::string source;
  // Lowering fills in the segments and the parameters, and makes the name unique.
  schema::Kernel kernel;
  std::array<ir::Dim, 3> grid = {1, 1, 1};
  std::vector<Argument> arguments;
  std::string description;     // As in "mma 64x64x64, 4 stages".
  bool absorbs_offer = false;  // It does the work of Group::offer, which then does not run.
};

struct Variant {
  // The first variant with size <= limit runs, or else the last.
  ir::Dim size;
  int64_t limit = 0;
  std::vector<Launch> launches;
};

struct Schedule {
  std::vector<Variant> variants;
  std::vector<ir::Dim> scratch_bytes;  // Buffers that live from its first launch to its last.
  std::vector<ir::Guard> guards;
};

}  // namespace hvm::codegen
