#include "vm/llm/state/pool.h"

#include <algorithm>

namespace hvm::vm::llm {
namespace {

int32_t BlocksFor(int64_t positions, int32_t page_size) {
  return static_cast<int32_t>((positions + page_size - 1) / page_size);
}

class PagedPool final : public Pool {
 public:
  explicit PagedPool(int32_t page_size) : page_size_(page_size) {}

  Blocks Uses(int32_t /*begin*/, int32_t end) const override {
    return {0, BlocksFor(end, page_size_)};
  }
  int32_t MostBlocks(int32_t length, int32_t /*chunk*/) const override {
    return BlocksFor(length, page_size_);
  }

 private:
  int32_t page_size_;
};

class WindowedPool final : public Pool {
 public:
  WindowedPool(int32_t page_size, int32_t window) : page_size_(page_size), window_(window) {}

  Blocks Uses(int32_t begin, int32_t end) const override {
    return {std::max(begin - window_ + 1, 0) / page_size_, BlocksFor(end, page_size_)};
  }
  // A window and a chunk need not start on a page's edge.
  int32_t MostBlocks(int32_t length, int32_t chunk) const override {
    return BlocksFor(std::min<int64_t>(length, int64_t{window_} + chunk + page_size_), page_size_);
  }

 private:
  int32_t page_size_;
  int32_t window_;
};

}  // namespace

Pools NewPools(const schema::LanguageModel& model) {
  Pools pools;
  for (const schema::StatePool& pool : model.pools) {
    switch (pool.kind) {
      case schema::StatePool::Kind::kPaged:
        pools.push_back(std::make_unique<PagedPool>(model.page_size));
        break;
      case schema::StatePool::Kind::kWindowed:
        pools.push_back(std::make_unique<WindowedPool>(model.page_size, pool.window));
        break;
      case schema::StatePool::Kind::kRecurrent:
        break;
    }
  }
  return pools;
}

int64_t MostPages(const Pools& pools, int32_t length, int32_t chunk) {
  int64_t pages = 0;
  for (const auto& pool : pools) pages += pool->MostBlocks(length, chunk);
  return pages;
}

}  // namespace hvm::vm::llm
