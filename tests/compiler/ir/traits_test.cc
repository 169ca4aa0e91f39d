#include "compiler/ir/traits.h"

#include <gtest/gtest.h>

namespace hvm::ir {
namespace {

TEST(Traits, AUsersOperatorHasNoneOfItsNamesakes) {
  const Node node = {.op = "loop", .attributes = {{kCustomSource, std::string("...")}}};
  EXPECT_EQ(TraitsOf(node).anchor, Anchor::kCustom);
  EXPECT_FALSE(IsControl(node));
}

TEST(Traits, OnlyAnOperatorWithADefinitionNeedsNoRow) {
  Node node = {.op = "mystery"};
  EXPECT_EQ(TraitsOf(node).anchor, Anchor::kUnknown);
  node.compute = Compute{.body = Index(0)};
  EXPECT_EQ(TraitsOf(node).anchor, Anchor::kNone);
}

TEST(Traits, TheLastRoleServesForFurtherOperands) {
  EXPECT_EQ(RoleOf({.op = "loop"}, 40).access, Access::kStored);
  EXPECT_TRUE(RoleOf({.op = "gather"}, 0).is_table);
  EXPECT_FALSE(RoleOf({.op = "gather"}, 1).is_table);
}

}  // namespace
}  // namespace hvm::ir
