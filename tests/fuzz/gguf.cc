// The input is a GGUF file's header. It gets some zeros for its tensors' data.
#include <cstring>
#include <filesystem>

#include "compiler/frontend/checkpoint/import.h"
#include "schema/language_model.h"
#include "tests/fuzz/module.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"

namespace hvm::fuzz {

bool Read(std::string_view input) {
  constexpr size_t kDataBytes = 1 << 21;
  const std::string path = WriteScratchFile("model.gguf", input);
  std::filesystem::resize_file(path, input.size() + kDataBytes);
  const absl::StatusOr<hf::Checkpoint> checkpoint = hf::ImportCheckpoint(path);
  if (!checkpoint.ok()) return false;
  Examine(checkpoint->module);
  Require(schema::DecodeLanguageModel(checkpoint->assets.at(schema::kLanguageModelAsset)).ok());
  return true;
}

// A number that changes in place leaves the rest of the header readable.
std::string Mutate(std::string_view input, Mutator& mutator) {
  if (input.size() < sizeof(int32_t) || mutator.OneIn(3)) return mutator.Bytes(input);
  std::string changed(input);
  char* const place = &changed[mutator.Below(input.size() - sizeof(int32_t) + 1)];
  int32_t number = 0;
  std::memcpy(&number, place, sizeof(number));
  number = static_cast<int32_t>(mutator.Integer(number));
  std::memcpy(place, &number, sizeof(number));
  return changed;
}

}  // namespace hvm::fuzz
