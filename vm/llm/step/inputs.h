// Fills the inputs that one of a decoder's functions declares, all in one block so that one copy
// uploads them. schema/step.h says what each holds.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "schema/language_model.h"
#include "schema/program.h"
#include "schema/step.h"
#include "vm/llm/step/step.h"
#include "vm/tensor.h"

namespace hvm::vm::llm {

// The sizes of schema::decoder::Extent, padding included.
struct StepShape {
  int64_t tokens = 0;
  int64_t sequences = 0;
  int64_t logit_rows = 0;
  int64_t biases = 0;
  std::vector<int64_t> table_widths;  // By pool.
  int64_t masks = 1;
};

struct InputFiller;

class StepInputs {
 public:
  // `resident` are the inputs that stay on the device, which must outlive this. Fails if the
  // function declares one that is neither among them nor in the contract.
  static absl::StatusOr<StepInputs> For(const schema::Signature& signature,
                                        const schema::LanguageModel& model,
                                        std::span<const OwnedTensor> resident);

  bool Declares(const schema::decoder::Input& input, size_t pool = 0) const;
  // Fails if following `decoding` takes an input or a column that the function lacks.
  absl::Status CheckCanFollow(const Decoding& decoding) const;

  // `sequences` is the step's own number or, if each has one token, any larger.
  StepShape ShapeOf(const Step& step, int64_t sequences) const;
  StepShape LargestShape(const Limits& limits) const;

  // Where a tensor lies depends on the shape alone, so a captured step needs no patching.
  int64_t BytesOf(const StepShape& shape) const;
  // Fills `block`, and gives all of the function's inputs as they will be once it is copied to
  // `device_block`. They are valid until the next call.
  std::span<const TensorView> Write(const Step& step, const StepShape& shape, std::byte* block,
                                    std::byte* device_block);

 private:
  struct Declared {
    std::string name;
    const OwnedTensor* resident = nullptr;
    const InputFiller* filler = nullptr;  // If it is not resident.
    size_t pool = 0;
    int64_t columns = 0;  // As declared, if they are constant.
  };

  const Declared* Find(const schema::decoder::Input& input, size_t pool = 0) const;
  std::array<int64_t, 2> DimsOf(const Declared& input, const StepShape& shape) const;

  int32_t page_size_ = 0;
  int64_t context_pages_ = 0;
  int64_t mask_words_ = 0;
  int64_t slot_pages_ = 0;
  int64_t most_biases_ = 0;  // Of a row.
  std::vector<Declared> declared_;
  std::vector<bool> table_is_trimmed_;  // By pool: whether it has cache_lengths.
  std::vector<std::array<int64_t, 2>> dims_;
  std::vector<TensorView> views_;
};

}  // namespace hvm::vm::llm
