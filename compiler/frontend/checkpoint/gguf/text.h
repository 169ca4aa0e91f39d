// A GGUF model's tokenizer, chat template and settings for generation.
#pragma once

#include <map>
#include <string>

#include "compiler/frontend/checkpoint/json.h"
#include "schema/language_model.h"

namespace hvm::hf::gguf {

// Adds them to `model` and to the assets, from the file's metadata. Throws ir::GraphError.
void AddText(const Json& metadata, schema::LanguageModel& model,
             std::map<std::string, std::string>& assets);

}  // namespace hvm::hf::gguf
