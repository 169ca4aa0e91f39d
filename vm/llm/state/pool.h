// The kinds of state pool that keep something of each token. A sequence's state in one is a row of
// blocks, with a page for each block that is still of use, and a kind says which those are.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "schema/language_model.h"

namespace hvm::vm::llm {

struct Blocks {
  int32_t begin = 0;
  int32_t end = 0;
};

class Pool {
 public:
  virtual ~Pool() = default;

  // The blocks that a step reads or writes to compute the positions from `begin` to before `end`.
  // Neither bound falls as the positions rise, so the blocks before these can be freed.
  virtual Blocks Uses(int32_t begin, int32_t end) const = 0;
  // The most that a sequence uses at once on its way to `length`, by steps of at most `chunk`.
  virtual int32_t MostBlocks(int32_t length, int32_t chunk) const = 0;
};

using Pools = std::vector<std::unique_ptr<const Pool>>;

// All of the model's but a recurrent one.
Pools NewPools(const schema::LanguageModel& model);

// MostBlocks, over all of them.
int64_t MostPages(const Pools& pools, int32_t length, int32_t chunk);

}  // namespace hvm::vm::llm
