#include "compiler/frontend/decoder/pools.h"

#include <algorithm>
#include <numeric>

namespace hvm::hf {
namespace {

// Each pool costs the host a page table at every step, so fewer are worth a little unused room.
constexpr int64_t kMostUnusedPercent = 10;
constexpr int64_t kLineFloats = 16;

int64_t UnitsFor(int64_t size, int64_t unit) { return (size + unit - 1) / unit; }

int64_t Width(const LayerState& layer) { return layer.kv_heads * layer.head_size; }

// The width of a page's layers together: the largest that leaves no class much unused room. It is a
// multiple of `unit`.
int64_t PageWidth(const std::vector<LayerState>& layers, int64_t unit) {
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

PoolPlan PlanPools(const std::vector<LayerState>& layers,
                   const std::vector<ops::StateSize>& recurrent, int64_t feature_bytes) {
  PoolPlan plan;
  int64_t row = 1;  // A multiple of every recurrent state's, so that none straddles pages.
  int64_t slot = 0;
  for (const ops::StateSize& state : recurrent) {
    const int64_t aligned = std::lcm(state.row, kLineFloats);
    row = std::lcm(row, aligned);
    plan.slot_offsets.push_back(UnitsFor(slot, aligned) * aligned);
    slot = plan.slot_offsets.back() + (state.rows * state.row);
  }
  const int64_t feature_floats = feature_bytes / int64_t{sizeof(float)};
  const int64_t unit = row / std::gcd(row, feature_floats);
  const int64_t page =
      layers.empty() ? UnitsFor(slot, unit * feature_floats) * unit : PageWidth(layers, unit);
  plan.page_floats = page * feature_floats;
  plan.slot_pages = UnitsFor(slot, std::max<int64_t>(plan.page_floats, 1));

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
