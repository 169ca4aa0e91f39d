// With few rows, some kernels take less time than their launch, so the first kernel that reads the
// result may do their work too:
//
//   a norm                      a matmul or a paged attention that is its only reader, or a
//   router's
//                               matmul, which then stores it for the experts
//   a routing                   a gathered matmul, which then stores it
//   the experts' last matmul    the mixture of its results
//
// Whether that pays depends on the sizes and the target, so both groups stay. The reader is offered
// the other, which does not run where the reader's launch absorbs it.
#pragma once

#include <vector>

#include "compiler/fusion/fuse.h"
#include "compiler/ir/graph.h"

namespace hvm::fusion {

// Sets Group::offer wherever it can, and adds that group's inputs and outputs to its reader's
// inputs.
void MakeOffers(std::vector<Group>& groups, const ir::Users& users);

}  // namespace hvm::fusion
