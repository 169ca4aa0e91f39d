// What a file of models/ defines. The build lists that folder, so a new family needs no other edit.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/frontend/layers/module.h"
#include "compiler/frontend/layers/step.h"

namespace hvm::hf {

// An encoder's stages. Hidden states are [batch, sequence, hidden].
struct EncoderBody {
  ir::Value* (*embed)(const Module& model, ir::Value* ids);
  // `bias` is f32[batch, 1, 1, sequence], and hides the padding from attention.
  ir::Value* (*encode)(const Module& model, ir::Value* x, ir::Value* bias);
  // The head of its ForSequenceClassification, on the first token's state.
  ir::Value* (*classify)(const Module& model, ir::Value* first, int64_t labels);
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

  // A family has one of these three.
  ir::Value* (*decoder)(const Module& model, Step& step) = nullptr;  // As a Body.
  EncoderBody encoder = {};
  // For a model with a vision tower, the model_type that its text_config has by default.
  std::string text_model;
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

// Refuses a model_type or a class that no family has.
Architecture Identify(const Json& config);

}  // namespace hvm::hf
