// A tile of matmul.cuh or persistent_matmul.cuh, and the model that estimates its time.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/schedule/cuda/matmul/problem.h"

namespace hvm::schedule::cuda {

struct MatmulTile {
  Core core;
  int m, n;
  int warps_m, warps_n, warps_k;
  int splits = 1;  // Of K, among the blocks of a cluster.
  int stages = 2;
  int depth = 1;  // Steps in a stage.

  bool fed = false;  // By producer warps, with TMA for the weights: warp specialisation.
  int teams = 0;     // Unless 0, blocks are persistent: see persistent_matmul.cuh.

  // With only two producer warps, two blocks of 128 x 128 have the registers to share a
  // multiprocessor.
  int producer_threads() const { return fed ? (m * n == 128 * 128 && teams == 0 ? 64 : 128) : 0; }
  int warps() const { return warps_m * warps_n * warps_k; }  // That multiply.
  int threads() const { return producer_threads() + 32 * warps(); }
  int64_t SharedBytes() const;
  int Resident(const Gpu& gpu) const;
  std::string Name() const;
};

double EstimateCycles(const MatmulTile& tile, const MatmulSizes& sizes, const Gpu& gpu);

}  // namespace hvm::schedule::cuda
