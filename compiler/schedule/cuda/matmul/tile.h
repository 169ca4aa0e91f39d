// The matmul template's search space, and the model that estimates a tile's time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/schedule/cuda/gpu.h"

namespace hvm::schedule::cuda {

inline constexpr int kStepBytes = 128;

struct MatmulTile {
  Core core;
  int m, n;
  int warps_m, warps_n, warps_k;
  int splits = 1;  // Of K, among the blocks of a cluster.
  int stages = 2;
  int depth = 1;  // Steps in a stage.

  bool fed = false;  // By warps that do nothing else.
  int teams = 0;     // Unless 0, blocks are persistent: see persistent_matmul.cuh.

  // With only two warps of them, two blocks of 128 x 128 have the registers to share a
  // multiprocessor.
  int feeders() const { return fed ? (m * n == 128 * 128 && teams == 0 ? 64 : 128) : 0; }
  int warps() const { return warps_m * warps_n * warps_k; }  // That multiply.
  int threads() const { return feeders() + 32 * warps(); }
  int64_t SharedBytes() const;
  int Resident(const Gpu& gpu) const;
  std::string Name() const;
};

struct MatmulSizes {
  DType element;
  int64_t batches, m, n;
  int64_t steps;     // Of kStepBytes along K.
  bool fixed_steps;  // Whether K is a constant.
  bool weighted;     // Whether B is.
  bool addressable;  // Whether A can be copied without a look.
  bool padded;       // Whether A has a border of zeros, as a convolution's does.
};

std::vector<MatmulTile> MatmulTiles(const MatmulSizes& sizes, const Gpu& gpu);
double EstimateCycles(const MatmulTile& tile, const MatmulSizes& sizes, const Gpu& gpu);

}  // namespace hvm::schedule::cuda
