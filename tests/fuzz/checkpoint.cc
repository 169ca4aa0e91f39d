// The input's parts are the files of a checkpoint's folder. Without weights, they are random.
#include <array>
#include <cstdlib>
#include <filesystem>

#include "compiler/frontend/checkpoint/import.h"
#include "schema/language_model.h"
#include "tests/fuzz/module.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"

namespace hvm::fuzz {
namespace {

// As in seeds.py.
constexpr std::array kFiles = {"config.json",
                               "model.safetensors",
                               "model.safetensors.index.json",
                               "shard.safetensors",
                               "generation_config.json",
                               "tokenizer_config.json",
                               "special_tokens_map.json",
                               "modules.json",
                               "pooling/config.json",
                               "config_sentence_transformers.json",
                               "adapter_config.json",
                               "adapter_model.safetensors"};

// A part that is only a header gets its length and some zeros for data.
void WriteWeights(const char* name, const std::string& part) {
  constexpr size_t kDataBytes = 1 << 18;
  if (!part.starts_with('{')) return static_cast<void>(WriteScratchFile(name, part));
  const uint64_t length = part.size();
  const std::string file =
      std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + part;
  std::filesystem::resize_file(WriteScratchFile(name, file), file.size() + kDataBytes);
}

}  // namespace

bool Read(std::string_view input) {
  const std::filesystem::path folder = ScratchFolder();
  std::filesystem::create_directory(folder / "pooling");
  setenv("HF_HUB_OFFLINE", "1", 1);  // An adapter may name any model as its base.
  const std::vector<std::string> parts = Parts(input, kFiles.size());
  bool has_weights = false;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].empty()) {
      std::filesystem::remove(folder / kFiles[i]);
    } else if (std::string_view(kFiles[i]).ends_with(".safetensors")) {
      WriteWeights(kFiles[i], parts[i]);
      has_weights = true;
    } else {
      WriteScratchFile(kFiles[i], parts[i]);
    }
  }
  const absl::StatusOr<hf::Checkpoint> checkpoint =
      hf::ImportCheckpoint(folder, {.random_weights = !has_weights});
  if (!checkpoint.ok()) return false;
  Examine(checkpoint->module);
  Require(schema::DecodeLanguageModel(checkpoint->assets.at(schema::kLanguageModelAsset)).ok());
  return true;
}

std::string Mutate(std::string_view input, Mutator& mutator) { return mutator.Parts(input); }

}  // namespace hvm::fuzz
