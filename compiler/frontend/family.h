// What a file of models/ defines. The build lists that folder, so a new family needs no other edit.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "compiler/frontend/layers/module.h"
#include "compiler/frontend/layers/texts.h"

namespace hvm::hf {

struct EncoderBody {
  // Each token's last hidden state, as [batch, sequence, hidden] or with those two axes as one.
  std::function<ir::Value*(const Module& model, Texts& texts)> encode;
  // The head of its ForSequenceClassification, on the pooled states.
  ir::Value* (*classify)(const Module& model, ir::Value* pooled, int64_t labels) = nullptr;
  // Whether that head takes the mean of the tokens. If not, it takes the first.
  bool (*classifies_mean)(const Json& config) = nullptr;
};

struct Family {
  std::string model_type;
  // The values of `architectures` that it computes. Any other has another head, or other code.
  std::vector<std::string> classes;
  // Those of its config class in transformers, as JSON objects. A later one overrides.
  std::vector<const char*> defaults;
  // Its own names for the usual keys, as in {"hidden_size", "n_embd"}. The usual name wins.
  std::map<std::string, std::string> aliases;
  // The module that embeds tokens, which tie_word_embeddings ties to lm_head.
  std::string embedding = "embed_tokens";
  // The modules and buffers that checkpoints may hold and the model does without. Any other tensor
  // that it does not read is refused.
  std::vector<std::string> unneeded;
  // More of those, whose names depend on the configuration.
  std::vector<std::string> (*spare)(const Json& config) = nullptr;
  bool follows_per_layer_config = false;  // Or else that key is refused.
  // The most tokens in a sequence, if that is not RopeContext.
  int64_t (*context)(const Json& config) = nullptr;

  // A family has one of these three. A decoder may have an encoder too, which is its layers without
  // the head, for checkpoints that sentence-transformers runs as `embedder_class`.
  ir::Value* (*decoder)(const Module& model, Step& step) = nullptr;  // As a Body.
  EncoderBody encoder = {};
  // For a model with a vision tower, the model_type that its text_config has by default.
  std::string text_model;
  std::string embedder_class;
};

// models/NAME.cc defines NAME::Families().
#define HVM_MODEL(name)           \
  namespace name {                \
  std::vector<Family> Families(); \
  }
#include "compiler/frontend/models.inc"
#undef HVM_MODEL

struct Architecture {
  Family family;             // A decoder or an encoder.
  Json settings;             // Its part of config.json, with its defaults and aliases.
  int64_t labels = 0;        // Of an encoder's classification head, or 0 if it has none.
  bool drops_tower = false;  // Whether it is the text model of one that also sees.

  int64_t Context() const;
};

// Refuses a model_type or a class that no family has. A decoder that `embeds`, and can, is given as
// an encoder.
Architecture Identify(const Json& config, bool embeds = false);

}  // namespace hvm::hf
