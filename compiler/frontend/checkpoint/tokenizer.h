// A checkpoint's tokenizer and chat template, as the assets that the VM reads.
#pragma once

#include <map>
#include <string>

#include "compiler/frontend/checkpoint/json.h"
#include "schema/language_model.h"

namespace hvm::hf {

// Adds the assets that give what transformers' AutoTokenizer makes of the folder, if it has a
// tokenizer, and names the special tokens in `model`. `config` is config.json.
void AddTokenizer(const std::string& folder, const Json& config, schema::LanguageModel& model,
                  std::map<std::string, std::string>& assets);

}  // namespace hvm::hf
