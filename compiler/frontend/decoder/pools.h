// Deals a decoder's layers out among state pools.
//
// Layers that keep the same state for the same window are of one class. A class fills as many pools
// as it needs, and all pools have pages of one size, so that a page which one frees serves any
// other. Gemma-3-1B's 4 global and 22 sliding layers make one paged pool and six windowed ones.
// Recurrent layers all lie in one slot, which is made of such pages too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/ops/recurrent_layers.h"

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

  int64_t page_floats = 0;
  int64_t slot_pages = 0;             // 0 if no layer is recurrent.
  std::vector<int64_t> slot_offsets;  // Of each recurrent state, in floats.
};

// `feature_bytes` is what a page takes for each feature of a key, with its value's.
PoolPlan PlanPools(const std::vector<LayerState>& layers,
                   const std::vector<ops::StateSize>& recurrent, int64_t feature_bytes);

}  // namespace hvm::hf
