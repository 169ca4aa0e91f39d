// The one description of a matmul that all of its templates work from, and the terms that their
// estimates share. MatmulSpace asks each template for its candidates.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "compiler/fusion/anchor_views.h"
#include "compiler/kernels/cuda/matmul/layouts.hpp"
#include "compiler/schedule/cuda/gpu.h"
#include "compiler/schedule/cuda/space.h"

namespace hvm::schedule::cuda {

namespace layout = kernel::layout;
using layout::kStepBytes;

// A problem's numbers at one point.
struct MatmulSizes {
  DType element;
  int64_t batches, m, n, k;
  int64_t steps;         // Of kStepBytes of A along K.
  bool fixed_steps;      // Whether K is a constant.
  int64_t weight_bytes;  // Of B as it is stored, if it is a constant; or of the experts in use.
  bool weighted;         // Whether it is.
  bool addressable;      // Whether A can go to shared memory by cp.async, with no arithmetic.
  bool padded;           // Whether A has a border of zeros, as a convolution's does.
  int64_t experts = 0;   // Of a gathered matmul: how many are likely to be in use.

  // How many tiles of this height a batch's rows are likely to need.
  double RowTiles(int height) const;
};

// Dense, batched or gathered, with a B that is computed, constant or quantised. It refers to
// `fused`.
struct MatmulProblem {
  MatmulProblem(const fusion::Fused& fused, const Gpu& gpu);

  MatmulSizes SizesAt(const Point& point) const;
  int Step() const { return kStepBytes / ByteSize(element); }
  // Of a quantised weight: what it is unpacked to, and a column's bytes for one group of K.
  DType Half() const { return IsHalf(element) ? element : DType::kF16; }
  int GroupBytes() const;

  // What a tile scheduler reads: see tile_scheduler.cuh.
  void AddSchedule(codegen::ProblemWriter& writer) const;
  void AddB(codegen::ProblemWriter& writer) const;

  const fusion::Fused& fused;
  Gpu gpu;
  fusion::MatmulView view;
  DType element;  // What the cores multiply.
  bool addressable;
  bool padded;
};
using MatmulProblemPtr = std::shared_ptr<const MatmulProblem>;

struct MatmulCandidate {
  std::string name;  // Tuning records store it, so it never changes.
  double cycles;     // From the end of the kernel before to the end of this one.
  std::function<Launch(Schedule&)> build;
  bool absorbs_offer = false;
};
using MatmulCandidates = std::vector<MatmulCandidate>;

// Each gives none unless its template suits the problem at these sizes.
MatmulCandidates GemvCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes);
MatmulCandidates NormedCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes);
MatmulCandidates TiledCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes);
MatmulCandidates QuantizedCandidates(const MatmulProblemPtr& problem, const MatmulSizes& sizes);

// With more rows, reading them in every block costs a GEMV too much beside the weights.
inline constexpr int64_t kMaxGemvTokens = 8;

// The weights that are too many to be in L2 or to be fetched while the kernel before still runs.
double ColdBytes(const MatmulSizes& sizes);
// What memory takes to deliver so many bytes to blocks that read them a tile at a time.
double StreamingCycles(double bytes, const Gpu& gpu);
// What it costs to launch the norm before the matmul on its own.
double NormCycles(const MatmulSizes& sizes);

}  // namespace hvm::schedule::cuda
