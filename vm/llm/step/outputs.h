// Makes a step's reported tokens from what was downloaded of its outputs.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "schema/language_model.h"
#include "schema/step.h"
#include "vm/llm/step/step.h"

namespace hvm::vm::llm {

// A step's small outputs, which one copy downloads.
struct Samples {
  std::array<int32_t, schema::decoder::kMaxSequences> tokens;
  std::array<float, schema::decoder::kMaxSequences> log_probabilities;
};

class StepOutputs {
 public:
  StepOutputs(const schema::LanguageModel& model, bool is_on_host)
      : vocabulary_(model.vocabulary), hides_nan_(model.hides_nan), is_on_host_(is_on_host) {}

  // Whether the host needs the logits of the row's reported tokens.
  bool NeedsLogits(const Row& row) const;
  // `logits` has those, one after another. The result is as Runner::Collect's.
  absl::StatusOr<std::vector<Token>> Read(const Step& step, const Samples& samples,
                                          const float* logits) const;

 private:
  int32_t vocabulary_;
  bool hides_nan_;
  bool is_on_host_;
};

}  // namespace hvm::vm::llm
