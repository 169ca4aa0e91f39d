// What the parts of lowering share, and how they call each other.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/lower/dim_emitter.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/tables.h"
#include "schema/assembler.h"

namespace hvm::lower {

// Where bytecode goes. A branch or a loop's body is written through a copy: see DimEmitter.
struct Emitter {
  schema::Assembler& code;
  Tables& tables;
  DimEmitter dims;
};

struct Tensor {
  schema::Register memory;
  std::string origin;  // As LaunchInfo::inputs names it.
};
using Tensors = std::map<const ir::Value*, Tensor>;

ir::Dim StoredBytes(const ir::Value& value);
Tensor EmitWeight(Emitter& out, int weight);

// Runs the step's kernels. `tensors` has memory for its inputs, constants aside, and its outputs,
// whose origins this sets.
void EmitKernels(Emitter& out, const Step& step, const std::vector<schema::Register>& scratch,
                 Tensors& tensors);

// Runs a node that IsControl and defines its symbols. The results have memory of their own.
std::vector<Tensor> EmitControl(Emitter& out, const Step& step,
                                const std::vector<Tensor>& operands);

// An entry's outputs are the caller's tensors, and its working memory is the arena. A region
// allocates both each time that it runs.
enum class Role : uint8_t { kEntry, kRegion };
std::vector<Tensor> EmitGraph(Emitter& out, const ScheduledGraph& graph, Role role,
                              const std::vector<Tensor>& inputs);

}  // namespace hvm::lower
