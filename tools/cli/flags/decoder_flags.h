// The flags that say how run and bench generate text.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/flags/at_least.h"

namespace hvm::cli {

// A flag for each row of the library's table. The library checks the values.
inline void AddSampling(CLI::App& command, Sampling& sampling) {
  for (const hvm_sampling_option& option : SamplingOptions()) {
    std::string flag = std::string("--") + option.name;
    std::ranges::replace(flag, '_', '-');
    const auto store = [&sampling, name = option.name](double value) {
      sampling.settings[name] = value;
    };
    command.add_option_function<double>(flag, store, option.help)
        ->type_name(option.is_integer != 0 ? "INT" : "FLOAT");
  }
}

inline void AddLogitBias(CLI::App& command, Request& request) {
  const auto store = [&request](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::pair<std::string, std::string> parts =
          absl::StrSplit(text, absl::MaxSplits('=', 1));
      int32_t token = 0;
      float bias = 0;
      if (!absl::SimpleAtoi(parts.first, &token) || !absl::SimpleAtof(parts.second, &bias)) {
        throw CLI::ValidationError("--logit-bias", "found '" + text + "'; expected ID=NUMBER");
      }
      if (!request.logit_bias.emplace(token, bias).second) {
        throw CLI::ValidationError("--logit-bias", "token " + parts.first + " is given twice");
      }
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--logit-bias", store,
                                                     "Add to a token's logit; -inf bans it")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text("ID=BIAS[,...]");
}

inline void AddDecoder(CLI::App& command, DecoderFlags& flags, const std::string& default_tokens) {
  command.add_option("--max-tokens", flags.request.max_tokens,
                     "The most tokens to generate; default: " + default_tokens);
  AddSampling(command, flags.request.sampling);
  AddLogitBias(command, flags.request);
  command.add_option("--seed", flags.seed, "For sampling and random operators; default: a new one")
      ->check(AtLeast(0))
      ->group("Options");
  command.add_option("--kv-cache", flags.generator.cache_bytes, "The KV cache's budget, as in 2GB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->check(AtLeast(1))
      ->option_text("BYTES");
  command
      .add_option("--step-tokens", flags.generator.max_step_tokens, "Read prompts in such chunks")
      ->check(AtLeast(1));
}

// Once the command is parsed. Only a prompt that is echoed may have no answer.
inline void SettleMaxTokens(const CLI::App& command, Request& request) {
  if (command.count("--max-tokens") == 0 || request.max_tokens > 0) return;
  if (request.max_tokens < 0 || request.echo == HVM_ECHO_NONE) {
    throw CLI::ValidationError("--max-tokens", "found '" + std::to_string(request.max_tokens) +
                                                   "'; expected a number from 1 up");
  }
  request.echo = HVM_ECHO_PROMPT_ONLY;
}

}  // namespace hvm::cli
