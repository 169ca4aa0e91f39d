// Uses each member of hvm.hpp as it was released. It is only compiled. A release adds its new ones.
#include <tuple>

#include "hvm/hvm.hpp"

using Ids = std::vector<int32_t>;
using Sizes = std::vector<int64_t>;
using Text = std::string;

template <typename... Types>
void Are(const Types&... /*values*/) {}

void RunTensors(const hvm::Model& model, float* data) {
  const hvm::Tensor x = {"x", HVM_F32, {2, 3}, data, HVM_HOST, {3, 1}};
  Are<Text, hvm_dtype, Sizes, void*, hvm_memory, Sizes>(x.name, x.dtype, x.shape, x.data, x.memory,
                                                        x.strides);
  const hvm::ExecutorOptions options = {nullptr, 1, true, 0};
  Are<void*, int, bool, int64_t>(options.stream, options.threads, options.graphs,
                                 options.max_run_bytes);
  hvm::Executor executor(model, options);
  executor = hvm::Executor(model);
  hvm::Tensors outputs;
  outputs = executor.OutputShapes({x});
  outputs = executor.Run({x});
  outputs = executor.Run({x}, HVM_DEVICE);
  outputs = executor.Enqueue({x}, HVM_DEVICE);
  outputs = model.Copy(outputs.views(), HVM_HOST);
  executor.RunInto({x}, outputs.views());
  executor.EnqueueInto({x}, outputs.views());
  executor.Wait();
  executor.WarmUp({x});
  executor.WarmUp({x}, HVM_DEVICE);
  executor.Trim();
  Are<int64_t, int64_t>(executor.NeededBytes({x}), executor.held_bytes());
  Are<bool, hvm_executor*, size_t>(executor.Poll(), executor.handle(), outputs.size());
  for (const hvm::Tensor& y : outputs)
    Are<hvm::Tensor, hvm::Tensor>(outputs[0], outputs.at(y.name));
}

void Generate(const hvm::Model& model) {
  const hvm::GeneratorOptions options = {0, 1, 1, true, 1, true};
  Are<int64_t, int, int, bool, int, bool>(options.cache_bytes, options.max_sequences,
                                          options.max_step_tokens, options.reuse_prefixes,
                                          options.threads, options.graphs);
  const hvm::Generator generator(model, options);
  const hvm::Sampling sampling = {1.F, 1, 1.F, 0.F, 1.F, 0.F, 0.F};
  std::ignore =
      std::tie(sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
               sampling.repetition_penalty, sampling.presence_penalty, sampling.frequency_penalty);
  const hvm::Request request = {"a",   "[]",  "[]",  "{}", {1},   sampling, 0,  1,
                                false, {"."}, false, 0,    false, [] {},    {1}};
  std::ignore =
      std::tie(request.text, request.messages, request.tools, request.template_variables,
               request.tokens, request.sampling, request.seed, request.max_tokens,
               request.ignore_end_tokens, request.stop_strings, request.keep_special_tokens,
               request.alternatives, request.logits, request.notify, request.answer);
  Are<Ids, Text, Text, hvm_generator_stats, hvm_generator*>(
      generator.Encode(request), generator.Decode({1}), generator.TokenBytes(1), generator.stats(),
      generator.handle());

  hvm::Generation generation = hvm::Generator(model).Submit(request);
  const hvm::Token token = generation.Next().value_or(*generation.Poll());
  Are<int32_t, float, Text, Ids, std::vector<float>, std::vector<float>>(
      token.id, token.log_probability, token.text, token.alternatives,
      token.alternative_log_probabilities, token.logits);
  generation.Cancel();
  Are<hvm_finish, size_t, Ids, hvm_generation*>(generation.finish(), generation.cached_tokens(),
                                                generation.prompt(), generation.handle());
}

void Encode(const hvm::Model& model) {
  hvm::Encoder encoder(model, hvm::ExecutorOptions());
  const hvm::Passage passage = {"a", "b", {1}, true};
  std::ignore = std::tie(passage.text, passage.pair, passage.tokens, passage.truncate);
  Are<hvm::Tensors, hvm_encoder*>(hvm::Encoder(model).Run({passage}), encoder.handle());
}

void Load(hvm_model* handle) try {
  const hvm::ModelOptions options = {"cpu"};
  hvm::Model model("a.hvm", options);
  model = hvm::Model("a.hvm");
  model = hvm::Model(handle);
  Are<Text, Text, Text, hvm_model_kind, hvm_model*>(options.device, model.device(), model.target(),
                                                    model.kind(), model.handle());
  for (const hvm::TensorInfo& info : {model.inputs().at(0), model.outputs().at(0)}) {
    Are<Text, hvm_dtype, Sizes, std::vector<Text>>(info.name, info.dtype, info.shape, info.dims);
  }
  for (const hvm::SymbolInfo& info : model.symbols()) {
    Are<Text, int64_t, int64_t, int64_t>(info.name, info.min, info.max, info.typical);
  }
  Are<Text, Text>(hvm::GpuTarget(), hvm::GpuTarget(1));
} catch (const hvm::Error& error) {
  Are<hvm_error_kind, std::runtime_error>(error.kind(), hvm::Error(error.kind(), error.what()));
}
