// Lowering turns scheduled graphs into a program: the bytecode that binds symbols, checks guards,
// lays out memory and launches kernels, and the tables that it refers to.
#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/launch.h"
#include "compiler/fusion/fuse.h"
#include "compiler/ir/constant.h"
#include "compiler/ir/graph.h"
#include "compiler/schedule/schedule.h"
#include "compiler/toolchain/toolchain.h"
#include "schema/details.h"
#include "schema/program.h"

namespace hvm::lower {

struct Step;

struct ScheduledGraph {
  const ir::Graph* graph;
  std::vector<Step> steps;
};

// A group and its kernels or, if ir::IsControl, the regions of its one node.
struct Step {
  fusion::Group group;
  codegen::Schedule schedule;
  std::vector<ScheduledGraph> regions;
};

// A program that has no segments yet, and what they are to be made from.
struct Lowered {
  schema::Program program;
  std::vector<toolchain::Source> sources;  // Each named as the kernels that it defines.
  std::vector<ir::ConstantPtr> weights;    // Of each of the program's weights, as it is stored.
  schema::Details details;
};

// Each graph becomes an entry function. Throws GraphError.
Lowered Lower(const std::vector<ScheduledGraph>& functions);

// Says in `program` what it needs of the machine that runs it.
void DeclareNeeds(const schedule::Target& target, const toolchain::Toolchain& toolchain,
                  schema::Program& program);

}  // namespace hvm::lower
