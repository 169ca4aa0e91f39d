// Runs steps with a compiled decoder, and owns its state pools. On a GPU a decode step is one
// upload, one graph launch and one download, none of which waits for the host.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "schema/language_model.h"
#include "vm/llm/step/step.h"
#include "vm/loader/model.h"

namespace hvm::vm::llm {

// As in hvm_generator_options.
struct RunnerOptions {
  int64_t cache_bytes = 0;
  int32_t max_sequences = 0;
  int32_t max_step_tokens = 0;
  int threads = 0;
  bool graphs = true;
};

absl::StatusOr<std::unique_ptr<Runner>> NewDeviceRunner(std::shared_ptr<const Model> model,
                                                        const schema::LanguageModel& description,
                                                        const RunnerOptions& options);

}  // namespace hvm::vm::llm
