// Encoders.
#include <utility>

#include "schema/base/c_abi.h"
#include "schema/base/status.h"
#include "vm/api/exclusive.h"
#include "vm/api/handles.h"
#include "vm/api/write_list.h"
#include "vm/errors.h"
#include "vm/llm/encoder.h"

namespace vm = hvm::vm;
namespace llm = hvm::vm::llm;
using hvm::c_abi::CheckNotNull;
using hvm::c_abi::Guarded;
using hvm::c_abi::ReadStruct;
using vm::Exclusively;
using vm::ReadArray;
using vm::ReadString;

struct hvm_encoder : vm::ExclusiveHandle {
  static constexpr const char* kName = "encoder";

  std::unique_ptr<llm::Encoder> encoder;
};

namespace {

absl::StatusOr<llm::Passage> ReadPassage(const hvm_passage* passages, size_t index) {
  HVM_ASSIGN_OR_RETURN(const hvm_passage given, ReadStruct(passages, "hvm_passage", index));
  HVM_ASSIGN_OR_RETURN(const auto tokens, ReadArray(given.tokens, given.token_count, "tokens"));
  llm::Passage passage = {ReadString(given.text), ReadString(given.pair), tokens,
                          given.truncate != 0};
  if (passage.text ? !tokens.empty() : passage.pair.has_value()) {
    return vm::Invalid("passage ", index, " must have either tokens, or a text and perhaps a pair");
  }
  return passage;
}

}  // namespace

hvm_error* hvm_encoder_create(const hvm_model* model, const hvm_executor_options* options,
                              hvm_encoder** encoder) {
  return Guarded([&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(vm::CheckModel(model));
    HVM_RETURN_IF_ERROR(CheckNotNull(encoder, "encoder"));
    HVM_ASSIGN_OR_RETURN(const vm::ExecutorOptions given, vm::ReadExecutorOptions(options));
    HVM_ASSIGN_OR_RETURN(auto created, llm::Encoder::Create(model->model, given));
    *encoder = new hvm_encoder{{}, std::move(created)};
    return absl::OkStatus();
  });
}

void hvm_encoder_free(hvm_encoder* encoder) {
  if (encoder != nullptr && encoder->home.is_current()) delete encoder;
}

hvm_error* hvm_encoder_set_canceller(hvm_encoder* encoder, const hvm_canceller* canceller) {
  return Exclusively(encoder, [&] {
    encoder->encoder->set_cancellation(vm::ReadCanceller(canceller));
    return absl::OkStatus();
  });
}

hvm_error* hvm_encoder_encode(hvm_encoder* encoder, const hvm_passage* passage, int32_t* tokens,
                              size_t capacity, size_t* count) {
  return Exclusively(encoder, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(passage, "passage"));
    HVM_ASSIGN_OR_RETURN(const llm::Passage read, ReadPassage(passage, 0));
    HVM_ASSIGN_OR_RETURN(const auto encoding, encoder->encoder->Encode(read));
    return vm::WriteList(encoding.ids, tokens, capacity, count);
  });
}

hvm_error* hvm_encoder_run(hvm_encoder* encoder, const hvm_passage* passages, size_t count,
                           hvm_tensors** outputs) {
  return Exclusively(encoder, [&]() -> absl::Status {
    HVM_RETURN_IF_ERROR(CheckNotNull(outputs, "outputs"));
    HVM_RETURN_IF_ERROR(ReadArray(passages, count, "passages").status());
    std::vector<llm::Passage> read;
    for (size_t i = 0; i < count; ++i) {
      HVM_ASSIGN_OR_RETURN(read.emplace_back(), ReadPassage(passages, i));
    }
    HVM_ASSIGN_OR_RETURN(std::vector<vm::OwnedTensor> results, encoder->encoder->Run(read));
    *outputs = vm::NewTensors(std::move(results));
    return absl::OkStatus();
  });
}
