// The shell of every encoder: its inputs, and a classification head or else pooling.
#pragma once

#include <string>

#include "compiler/frontend/family.h"
#include "compiler/ir/graph.h"
#include "schema/language_model.h"

namespace hvm::hf {

struct Encoder {
  ir::Module module;
  schema::LanguageModel model;  // All but what the tokenizer says.
};

Encoder BuildEncoder(const std::string& folder, const EncoderBody& body, const Module& model);

}  // namespace hvm::hf
