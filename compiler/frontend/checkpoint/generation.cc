#include "compiler/frontend/checkpoint/generation.h"

#include <algorithm>
#include <utility>

namespace hvm::hf {
namespace {

// A setting, and the value at which it has no effect.
using Neutral = std::pair<const char*, double>;

void RefuseOtherSearches(const Json& generation) {
  const auto refuse = [](const Json& setting) {
    setting.Fail("which is not supported; to generate without it, remove it from that file");
  };
  const auto require = [&](std::initializer_list<Neutral> settings) {
    for (const auto& [key, neutral] : settings) {
      if (generation[key].RealOr(neutral) != neutral) refuse(generation[key]);
    }
  };
  require({{"num_beams", 1},
           {"num_beam_groups", 1},
           {"no_repeat_ngram_size", 0},
           {"encoder_no_repeat_ngram_size", 0},
           {"encoder_repetition_penalty", 1},
           {"penalty_alpha", 0},
           {"guidance_scale", 1}});
  if (generation["do_sample"].Flag())
    require({{"typical_p", 1}, {"epsilon_cutoff", 0}, {"eta_cutoff", 0}, {"top_h", 1}});
  for (const char* key : {"forced_bos_token_id", "forced_eos_token_id", "dola_layers"}) {
    if (generation[key]) refuse(generation[key]);
  }
  for (const char* key : {"sequence_bias", "exponential_decay_length_penalty", "force_words_ids",
                          "constraints", "token_healing", "watermarking_config"}) {
    if (generation[key].is_set()) refuse(generation[key]);
  }
  // It counts the prompt, which has a token.
  if (!generation["min_new_tokens"] && generation["min_length"].RealOr(0) > 1)
    refuse(generation["min_length"]);
}

// Leaves out those that the model cannot generate.
std::vector<int32_t> TokensOf(const Json& ids, int32_t vocabulary) {
  std::vector<int32_t> tokens;
  for (const Json& id : ids.OneOrMany()) {
    if (id.Integer() >= 0 && id.Integer() < vocabulary)
      tokens.push_back(static_cast<int32_t>(id.Integer()));
  }
  return tokens;
}

void AddBans(const Json& generation, schema::LanguageModel& model) {
  model.suppress_tokens = TokensOf(generation["suppress_tokens"], model.vocabulary);
  model.begin_suppress_tokens = TokensOf(generation["begin_suppress_tokens"], model.vocabulary);
  for (const Json& word : generation["bad_words_ids"].Items()) {
    std::vector<int32_t> tokens = TokensOf(word, model.vocabulary);
    if (tokens.empty() || tokens.size() != word.Items().size())
      word.Fail("not a list of the vocabulary's ids");
    const bool ends = tokens.size() == 1 && std::ranges::count(model.end_tokens, tokens[0]) > 0;
    if (!ends) model.bad_words_ids.push_back(std::move(tokens));
  }
}

schema::Sampling DefaultSampling(const Json& generation) {
  schema::Sampling sampling;
  const auto read = [&](std::string_view name, const Json& setting, double otherwise) {
    const schema::SamplingOption& option = *std::ranges::find(
        schema::kSamplingOptions, name, [](const auto& row) { return std::string_view(row.name); });
    const double value = setting.RealOr(otherwise);
    if (value < option.range.min || value > option.range.max)
      setting.Fail(std::string("not ") + option.range.text);
    option.Set(sampling, value);
  };
  read("repetition_penalty", generation["repetition_penalty"], 1);
  read("min_tokens", generation["min_new_tokens"], 0);
  if (!generation["do_sample"].Flag()) return sampling;
  read("temperature", generation["temperature"], 1);
  // vLLM's -1 for no limit finds its way into these files.
  if (generation["top_k"].RealOr(0) >= 0) read("top_k", generation["top_k"], 50);
  read("top_p", generation["top_p"], 1);
  read("min_p", generation["min_p"], 0);
  return sampling;
}

}  // namespace

void AddGeneration(const Json& generation, const Json& ends, schema::LanguageModel& model) {
  RefuseOtherSearches(generation);
  model.end_tokens = TokensOf(generation["eos_token_id"].Or(ends), model.vocabulary);
  AddBans(generation, model);
  for (const Json& stop : generation["stop_strings"].OneOrMany()) {
    if (stop.Text().empty()) stop.Fail("which would stop every answer");
    model.stop_strings.push_back(stop.Text());
  }
  model.sampling = DefaultSampling(generation);
}

}  // namespace hvm::hf
