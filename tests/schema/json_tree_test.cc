#include "schema/base/json_tree.h"

#include <string>

#include "gtest/gtest.h"

namespace hvm {
namespace {

TEST(OrderedJsonTest, KeepsTheOrderOfKeysAndTheLastOfTwoValues) {
  EXPECT_EQ(OrderedJson::parse(R"({"c":1,"a":{"z":[],"y":"x"},"b":3,"c":4})").dump(),
            R"({"c":4,"a":{"z":[],"y":"x"},"b":3})");
}

TEST(OrderedJsonTest, GrowsWithoutCopyingItsValues) {
  OrderedJson object = OrderedJson::parse(R"({"list":[1]})");
  const OrderedJson* item = &object["list"][0];
  for (int i = 0; i < 100; ++i) {
    object[std::to_string(i)] = i;
    ASSERT_EQ(&object["list"][0], item);
  }
}

}  // namespace
}  // namespace hvm
