// The input's parts are a chat's messages, and then a checkpoint's files about text.
#include <array>
#include <filesystem>

#include "compiler/frontend/checkpoint/tokenizer.h"
#include "compiler/ir/graph.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/target.h"
#include "vm/llm/language.h"

namespace hvm::fuzz {
namespace {

// As in text_seeds.py.
constexpr std::array kFiles = {"config.json",       "tokenizer_config.json",
                               "tokenizer.json",    "special_tokens_map.json",
                               "added_tokens.json", "vocab.txt",
                               "vocab.json",        "merges.txt"};

}  // namespace

bool Read(std::string_view input) {
  const std::vector<std::string> parts = Parts(input, 1 + kFiles.size());
  const std::string& folder = ScratchFolder();
  for (size_t i = 0; i < kFiles.size(); ++i) {
    const std::string path = WriteScratchFile(kFiles[i], parts[1 + i]);
    if (parts[1 + i].empty()) std::filesystem::remove(path);
  }
  schema::LanguageModel model = {.context_length = 64, .vocabulary = 1000};
  std::map<std::string, std::string> assets;
  try {
    hf::AddTokenizer(folder, hf::Json::Read(folder + "/config.json"), model, assets);
  } catch (const ir::GraphError&) {
    return false;
  }
  const auto language = vm::llm::Language::Load(model, [&](const char* name) {
    return assets.contains(name) ? std::optional(assets.at(name)) : std::nullopt;
  });
  Require(language.ok());
  Require(language->CheckIds(language->EndTokens(/*is_chat=*/true)).ok());
  return language->EncodeChat({.messages = parts[0]}, /*must_fit=*/true).ok();
}

std::string Mutate(std::string_view input, Mutator& mutator) { return mutator.Parts(input); }

}  // namespace hvm::fuzz
