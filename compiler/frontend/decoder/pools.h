// Deals a decoder's layers out among state pools.
//
// Layers that keep the same state for the same window are of one class. A class fills as many pools
// as it needs, and all pools have pages of one size, so that a page which one frees serves any
// other. Gemma-3-1B's 4 global and 22 sliding layers make one paged pool and six windowed ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace hvm::hf {

// What a layer keeps of each token.
struct LayerState {
  int64_t kv_heads;
  int64_t head_size;
  int64_t window;  // 0 keeps every token.

  bool operator==(const LayerState&) const = default;
};

struct PoolPlan {
  struct Pool {
    LayerState state;
    int64_t layers;  // That a page has room for. The last pool of a class may not use them all.
  };
  struct Place {
    size_t pool;
    int64_t layer;
  };

  std::vector<Pool> pools;
  std::vector<Place> places;  // Of each of the decoder's layers.
};

PoolPlan PlanPools(const std::vector<LayerState>& layers);

}  // namespace hvm::hf
