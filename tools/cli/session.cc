#include "tools/cli/session.h"

#include <array>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "tools/cli/tensors/inputs.h"
#include "vm/api/handles.h"

namespace hvm::cli {

Model LoadModel(const SessionFlags& flags) {
  Model model(flags.model, {.device = flags.device});
  if (model.handle()->model->container().manifest().programs.size() > 1) {
    absl::FPrintF(stderr, "Running the %s program on %s.\n", model.target(), model.device());
  }
  return model;
}

absl::Status RequireKind(const Model& model, hvm_model_kind kind, const std::string& flag) {
  if (flag.empty() || model.kind() == kind) return absl::OkStatus();
  constexpr std::array kKinds = {"a model of tensors", "a decoder", "an encoder"};
  constexpr std::array kFlags = {"--input", "--prompt", "--text"};
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is for %s, but this is %s, which is run with %s", flag, kKinds.at(kind),
                      kKinds.at(model.kind()), kFlags.at(model.kind())));
}

Generator OpenGenerator(const Model& model, GeneratorOptions options, const SessionFlags& flags) {
  options.threads = flags.threads;
  options.graphs = !flags.no_graphs;
  return Generator(model, options);
}

Request RequestOf(const DecoderFlags& flags, int default_tokens) {
  Request request = flags.request;
  request.seed = flags.seed ? *flags.seed : std::random_device()();
  if (request.max_tokens == 0) request.max_tokens = default_tokens;
  return request;
}

absl::StatusOr<Session> OpenSession(const SessionFlags& flags) {
  return OpenSession(LoadModel(flags), flags);
}

absl::StatusOr<Session> OpenSession(Model model, const SessionFlags& flags) {
  if (model.kind() == HVM_MODEL_DECODER) {
    return absl::InvalidArgumentError(flags.model +
                                      " generates text and takes no tensors; run it with --prompt");
  }
  HVM_ASSIGN_OR_RETURN(NamedArrays arrays, flags.inputs.empty() ? SampleInputs(model, flags.dims)
                                                                : ReadInputs(model, flags.inputs));
  std::vector<Tensor> views;
  for (auto& [name, array] : arrays) {
    views.push_back({name, static_cast<hvm_dtype>(array.dtype), array.shape, array.bytes.data()});
  }
  Tensors inputs = model.Copy(views, HVM_DEVICE);
  Executor executor(model,
                    {.threads = flags.threads, .graphs = !flags.no_graphs, .seed = flags.seed});
  return Session{std::move(model), std::move(executor), std::move(inputs)};
}

absl::StatusOr<NamedArrays> Run(Session& session) {
  NamedArrays outputs;
  for (const Tensor& tensor : session.executor.Run(session.inputs.views(), HVM_HOST)) {
    const auto dtype = static_cast<DType>(tensor.dtype);
    HVM_ASSIGN_OR_RETURN(const int64_t count, ByteCount(dtype, tensor.shape));
    const auto* bytes = static_cast<const char*>(tensor.data);
    outputs.push_back({tensor.name, {dtype, tensor.shape, std::string(bytes, bytes + count)}});
  }
  return outputs;
}

}  // namespace hvm::cli
