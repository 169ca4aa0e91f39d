#include "compiler/ir/state.h"

#include <gtest/gtest.h>

#include <vector>

#include "compiler/fusion/fuse.h"
#include "compiler/ir/validate.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/paged_attention.h"
#include "compiler/passes/algebra/share_subexpressions.h"

namespace hvm::ir {
namespace {

struct StateTest : testing::Test {
  Value* Integers(const Shape& shape) { return graph.AddInput("i", {DType::kI32, shape}); }
  Value* Attend() { return ops::PagedAttention(x, x, x, batch, {}); }

  Graph graph{"main"};
  Value* x = graph.AddInput("x", {DType::kF32, {2, 1, 16}});
  ops::PagedBatch batch = {graph.AddInput("cache", ops::KvCacheType(9, {DType::kF32, 1, 1, 16})),
                           Integers({2}), Integers({2, 3}), Integers({2})};
};

TEST_F(StateTest, AWriteIsNeitherDroppedNorMerged) {
  Attend();
  graph.AddOutput("y", Attend());
  graph.Prune();
  EXPECT_EQ(passes::ShareSubexpressions(graph)->nodes().size(), 2);
  EXPECT_EQ(StateOf(graph), std::set<const Value*>{batch.cache});
}

TEST_F(StateTest, NoEpilogueCarriesAWritePastTheNext) {
  Value* first = Attend();
  Value* second = Attend();
  graph.AddOutput("second", second);
  graph.AddOutput("first", ops::Exp(first));
  std::vector<const Node*> writers;
  for (const fusion::Group& group : fusion::Fuse(graph)) {
    if (WritesState(*group.root)) writers.push_back(group.root);
  }
  EXPECT_EQ(writers, (std::vector<const Node*>{first->producer, second->producer}));
}

TEST_F(StateTest, OnlyItsWritersMayReadIt) {
  graph.AddOutput("y", Attend());
  Validate(graph);
  graph.AddOutput("seen", ops::Exp(batch.cache));
  EXPECT_THROW(Validate(graph), GraphError);
}

}  // namespace
}  // namespace hvm::ir
