#include "compiler/frontend/decoder/pools.h"

#include <algorithm>
#include <numeric>

namespace hvm::hf {
namespace {

// Each pool costs the host a page table at every step, so fewer are worth a little unused room.
constexpr int64_t kMostUnusedPercent = 10;

int64_t Width(const LayerState& layer) { return layer.kv_heads * layer.head_size; }

// The width of a page's layers together: the largest that leaves no class much unused room.
int64_t PageWidth(const std::vector<LayerState>& layers) {
  int64_t unit = 1;
  int64_t total = 0;
  for (const LayerState& layer : layers) {
    unit = std::lcm(unit, Width(layer));
    total += Width(layer);
  }
  const auto suits = [&](int64_t page) {
    return std::ranges::all_of(layers, [&](const LayerState& layer) {
      const int64_t used = std::ranges::count(layers, layer) * Width(layer);
      const int64_t unused = (page - used % page) % page;
      return 100 * unused <= kMostUnusedPercent * used;
    });
  };
  int64_t page = std::max<int64_t>(total / unit, 1) * unit;
  while (page > unit && !suits(page)) page -= unit;
  return page;
}

}  // namespace

PoolPlan PlanPools(const std::vector<LayerState>& layers) {
  const int64_t page = PageWidth(layers);
  PoolPlan plan;
  std::vector<int64_t> taken;  // By pool.
  for (const LayerState& layer : layers) {
    const auto has_room = [&](size_t pool) {
      return plan.pools[pool].state == layer && taken[pool] < plan.pools[pool].layers;
    };
    size_t pool = 0;
    while (pool < plan.pools.size() && !has_room(pool)) ++pool;
    if (pool == plan.pools.size()) {
      plan.pools.push_back({layer, page / Width(layer)});
      taken.push_back(0);
    }
    plan.places.push_back({pool, taken[pool]++});
  }
  return plan;
}

}  // namespace hvm::hf
