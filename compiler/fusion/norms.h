// A norm of a few rows takes less time than its launch, so the matmul or the paged attention that
// reads it may do it too. Whether that pays depends on the sizes and the target, so both groups
// stay: the reader's learns of the norm's, which does not run where the reader's launch absorbs it.
#pragma once

#include <vector>

#include "compiler/fusion/fuse.h"
#include "compiler/ir/graph.h"

namespace hvm::fusion {

// Sets Group::norm wherever it can, and adds what that norm reads to its reader's inputs.
void OfferNorms(std::vector<Group>& groups, const ir::Users& users);

}  // namespace hvm::fusion
