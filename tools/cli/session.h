// From flags to a model that is ready to run: the start of run, bench and verify.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "hvm/hvm.hpp"
#include "tools/cli/commands/commands.h"
#include "tools/cli/tensors/array.h"

namespace hvm::cli {

struct Session {
  Model model;
  Executor executor;
  Tensors inputs;  // In the device's memory.
};

// Says which program it loaded, if the file has several.
Model LoadModel(const SessionFlags& flags);

// Fails if `flag` is not empty and the model is of another kind than it needs.
absl::Status RequireKind(const Model& model, hvm_model_kind kind, const std::string& flag);

Generator OpenGenerator(const Model& model, GeneratorOptions options, const SessionFlags& flags);

// With no prompt yet, and a new seed unless the flags give one.
Request RequestOf(const DecoderFlags& flags, int default_tokens);

absl::StatusOr<Session> OpenSession(const SessionFlags& flags);
absl::StatusOr<Session> OpenSession(Model model, const SessionFlags& flags);

// Runs the model once and brings its outputs to the host.
absl::StatusOr<NamedArrays> Run(Session& session);

}  // namespace hvm::cli
