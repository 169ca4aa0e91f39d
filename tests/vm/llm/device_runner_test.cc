// The host's end of a decoder's step, on a hand-assembled program.
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/schema/scratch_file.h"
#include "tests/vm/programs.h"

namespace hvm::vm {
namespace {

TEST(DeviceRunnerTest, ASampledIdOutsideTheVocabularyFailsOnlyItsRequest) {
  schema::LanguageModel description = CountingDecoderDescription();
  description.context_length = 2 * description.vocabulary;
  const ScratchFile file;
  WriteModel(file.path(), CpuPlatform(), {CountingDecoder()}, description);
  const Generator generator(OpenModel(file.path(), CpuPlatform()));
  const auto submit = [&](int32_t length) {
    return generator.Submit({.tokens = std::vector<int32_t>(length), .max_tokens = 1});
  };

  Generation beyond = submit(16);
  Generation within = submit(15);
  EXPECT_EQ(ErrorOf([&] { beyond.Next(); }),
            std::to_string(HVM_ERROR_FILE) +
                ": the decoder chose the id 16, but its ids are 0 to 15; compile it again");
  EXPECT_EQ(within.Next().value_or(Token()).id, 15);
}

}  // namespace
}  // namespace hvm::vm
