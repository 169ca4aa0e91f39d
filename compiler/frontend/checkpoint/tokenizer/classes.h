// transformers' tokenizer classes. Most take only the vocabulary from tokenizer.json, and build the
// other stages themselves from tokenizer_config.json.
#pragma once

#include <boost/json/object.hpp>
#include <map>
#include <string>
#include <string_view>

#include "compiler/frontend/checkpoint/json.h"

namespace hvm::hf {

struct TokenizerInputs {
  const Json& settings;                              // tokenizer_config.json
  const Json& file;                                  // tokenizer.json
  const std::map<std::string, std::string>& tokens;  // As in {"bos_token", "<s>"}.
};

struct TokenizerClass {
  // Whether it takes tokenizer.json as it is.
  bool is_generic() const { return model.empty(); }

  std::string_view name;
  std::string_view model;       // The type of its subword model.
  std::string_view vocabulary;  // The file that may stand in for tokenizer.json, if any.
  const char* default_tokens;   // As tokenizer_config.json would have them.
  // The entries of tokenizer.json that it builds.
  boost::json::object (*stages)(const TokenizerInputs& inputs);
  bool gives_token_types = false;
  // Whether its special tokens lose their flags, such as lstrip.
  bool resets_special_tokens = false;
};

const TokenizerClass& GenericTokenizerClass();

// The setting that names a class, which may be null.
Json DeclaredTokenizerClass(const Json& settings, const Json& config);

// AutoTokenizer's choice, or null if that is a class that is not known here.
const TokenizerClass* ChooseTokenizerClass(const Json& settings, const Json& config,
                                           std::string_view tokenizer_json);

// The post-processor that puts the BOS token before each text and the EOS token after it, if asked.
boost::json::object FrameWithEnds(const TokenizerInputs& inputs, bool bos, bool eos);

}  // namespace hvm::hf
