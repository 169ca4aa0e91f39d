// A checkpoint's tokenizer and chat template, as the assets that the VM reads.
#pragma once

#include <map>
#include <string>

#include "schema/language_model.h"

namespace hvm::hf {

// Adds the assets, and what `model` says of the tokenizer. `model` is otherwise complete.
void AddTokenizer(const std::string& folder, schema::LanguageModel& model,
                  std::map<std::string, std::string>& assets);

}  // namespace hvm::hf
