// What a decoder's generation_config.json asks for.
#pragma once

#include "compiler/frontend/checkpoint/json.h"
#include "schema/language_model.h"

namespace hvm::hf {

// Adds the end tokens, the token bans, the stop strings and the default sampling, and refuses any
// other setting that would change the tokens. `ends` stands in for a missing eos_token_id.
void AddGeneration(const Json& generation, const Json& ends, schema::LanguageModel& model);

}  // namespace hvm::hf
