// A tokenizer's special and added tokens, which four files and its class may each have a say in.
#pragma once

#include <boost/json/array.hpp>
#include <map>
#include <string>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/checkpoint/tokenizer/classes.h"

namespace hvm::hf {

struct GatheredTokens {
  std::map<std::string, std::string> named;  // As in {"bos_token", "<s>"}.
  // For tokenizer.json's `added_tokens`. Those outside the vocabulary are numbered in this order.
  boost::json::array added;
};

// `settings` is tokenizer_config.json, and `file` is tokenizer.json.
GatheredTokens GatherTokens(const std::string& folder, const TokenizerClass& tokenizer_class,
                            const Json& settings, const Json& file);

}  // namespace hvm::hf
