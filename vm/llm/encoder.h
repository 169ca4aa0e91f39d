// Turns texts into embeddings or scores with a compiled encoder.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "vm/executor/executor.h"
#include "vm/llm/language.h"

namespace hvm::vm::llm {

// As in hvm_passage.
struct Passage {
  std::optional<std::string_view> text;
  std::optional<std::string_view> pair;
  std::span<const int32_t> tokens;
  bool truncates = false;
};

// For one thread at a time. hvm.h gives the contracts.
class Encoder {
 public:
  static absl::StatusOr<std::unique_ptr<Encoder>> Create(std::shared_ptr<const Model> model,
                                                         const ExecutorOptions& options);

  void set_cancellation(Cancellation cancellation) {
    executor_->set_cancellation(std::move(cancellation));
  }

  absl::StatusOr<text::Encoding> Encode(const Passage& passage) const;
  absl::StatusOr<std::vector<OwnedTensor>> Run(std::span<const Passage> passages);

 private:
  Encoder(Language language, std::unique_ptr<Executor> executor, bool is_host);

  // Runs the encodings at `indices`, the longest first, and fills those rows of `results`.
  absl::Status RunBatch(const std::vector<text::Encoding>& encodings,
                        std::span<const size_t> indices, OwnedTensor& results);

  Language language_;
  std::unique_ptr<Executor> executor_;
  schema::Symbol batch_;
  schema::Symbol length_;
  int64_t length_step_;
};

}  // namespace hvm::vm::llm
