#include "schema/base/json.h"

#include <bit>
#include <boost/json/serialize.hpp>
#include <cmath>
#include <random>
#include <string>

#include "absl/strings/str_format.h"
#include "gtest/gtest.h"

namespace hvm {
namespace {

std::string Reparsed(std::string_view text, const JsonLimits& limits = {}) {
  const absl::StatusOr<boost::json::value> value = ParseJsonText(text, "it", limits);
  return value.ok() ? boost::json::serialize(*value) : std::string(value.status().message());
}

TEST(JsonTest, KeepsTheOrderOfKeysAndTheLastOfTwoValues) {
  EXPECT_EQ(Reparsed(R"({"c":1,"a":{"z":[],"y":"x\n"},"b":18446744073709551615,"c":-4} )"),
            R"({"c":-4,"a":{"z":[],"y":"x\n"},"b":18446744073709551615})");
  EXPECT_EQ(Reparsed("\xEF\xBB\xBF[]"), "[]");
}

TEST(JsonTest, ReadsEveryDoubleExactly) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 2000; ++i) {
    const auto number = std::bit_cast<double>(random());
    if (!std::isfinite(number)) continue;
    const std::string text = absl::StrFormat("%.17e", number);
    ASSERT_EQ(ParseJsonText(text, "it")->as_double(), number) << text;
    ASSERT_EQ(ParseJsonText("[7," + text + "]", "it")->at(1).as_double(), number) << text;
  }
  EXPECT_EQ(ParseJsonText("1e-400", "it")->as_double(), 0);
  EXPECT_EQ(Reparsed("[-1e400]"), "it has a JSON number that is too large for a double");
}

TEST(JsonTest, SaysWhereTextIsMalformed) {
  EXPECT_EQ(Reparsed("[1,\n ?]"), "it is not valid JSON: syntax error at line 2, column 2");
  EXPECT_EQ(Reparsed("{} x"), "it is not valid JSON: extra data at line 1, column 4");
  EXPECT_EQ(Reparsed(""), "it is not valid JSON: incomplete JSON at line 1, column 1");
}

TEST(JsonTest, StopsAtEachLimit) {
  EXPECT_EQ(Reparsed("[[1]]", {.depth = 2, .parts = 2, .members = 3}), "[[1]]");
  EXPECT_EQ(Reparsed("[[1]]", {.depth = 1}),
            "it is nested too deeply: its JSON has more than 1 levels");
  EXPECT_EQ(Reparsed(R"({"a":"b"})", {.parts = 2}),
            "it has more than 2 JSON strings, lists and objects");
  EXPECT_EQ(Reparsed("[1,2.5,null]", {.members = 3}), "it has more than 3 JSON values");
}

}  // namespace
}  // namespace hvm
