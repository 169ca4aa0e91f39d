// The candidates that join those of a matmul with few rows. There are none unless the template
// suits the matmul at `point`. They refer to `fused`.
#pragma once

#include <vector>

#include "compiler/schedule/cuda/matmul/gemv_ring.h"

namespace hvm::schedule::cuda {

// Of thin_matmul.cuh.
std::vector<Candidate> ThinCandidates(const fusion::Fused& fused, const ThinWeights& weights,
                                      const Point& point, const Gpu& gpu);
// Of normed_matmul.cuh, which takes over a norm where those leave off. The weights are plain ones.
std::vector<Candidate> NormedCandidates(const fusion::Fused& fused, const ThinWeights& weights,
                                        const Point& point, const Gpu& gpu);

}  // namespace hvm::schedule::cuda
