// Generators and encoders in the C++ interface. Include hvm/hvm.hpp.
#ifndef HVM_LANGUAGE_HPP_
#define HVM_LANGUAGE_HPP_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hvm/executor.hpp"
#include "hvm/handle.hpp"
#include "hvm/hvm.h"
#include "hvm/model.hpp"
#include "hvm/request.hpp"
#include "hvm/tensors.hpp"

namespace hvm {
inline namespace v1 {

struct GeneratorOptions {
  int64_t cache_bytes = 0;
  int max_sequences = 0;
  int max_step_tokens = 0;
  bool reuse_prefixes = true;
  int threads = 0;
  bool graphs = true;
  std::optional<std::string> chat_template;
};

struct Token {
  int32_t id = 0;
  float log_probability = 0;
  std::string text;
  std::vector<int32_t> alternatives;
  std::vector<float> alternative_log_probabilities;
  std::vector<float> logits;
};

// Set `text` or `tokens`.
struct Passage {
  std::optional<std::string> text;
  std::optional<std::string> pair;
  std::vector<int32_t> tokens;
  bool truncate = false;
};

namespace detail {

inline hvm_passage View(const Passage& passage) {
  return {sizeof(hvm_passage),   View(passage.text),    View(passage.pair),
          passage.tokens.data(), passage.tokens.size(), passage.truncate ? 1 : 0};
}

// Calls `write(data, capacity, &size)`, and again with more room if `guess` was too little.
template <typename List, typename Write>
List Collect(size_t guess, const Write& write) {
  List list(guess, 0);
  size_t size = 0;
  Check(write(list.data(), guess, &size));
  list.resize(size);
  if (size > guess) Check(write(list.data(), size, &size));
  return list;
}

}  // namespace detail

// A request's answer. Destroying it cancels the request.
class Generation {
 public:
  hvm_generation* handle() const { return state_->handle.get(); }

  // Waits for the next token. Empty after the last.
  std::optional<Token> Next() { return Read(1); }
  // The next token if it is ready.
  std::optional<Token> Poll() { return Read(0); }
  void Cancel() const { hvm_generation_cancel(handle()); }

  hvm_finish finish() const { return hvm_generation_get_finish(handle()); }
  size_t cached_tokens() const { return hvm_generation_get_cached_tokens(handle()); }
  std::vector<int32_t> prompt() const {
    size_t count = 0;
    const int32_t* tokens = hvm_generation_get_prompt(handle(), &count);
    return {tokens, tokens + count};
  }

 private:
  friend class Generator;

  // It stays in one place, and `notify` outlives the handle that calls it.
  struct State {
    std::function<void()> notify;
    detail::Handle<hvm_generation> handle;
  };

  explicit Generation(std::unique_ptr<State> state) : state_(std::move(state)) {}

  std::optional<Token> Read(int32_t wait) const {
    const hvm_token* token = nullptr;
    detail::Check(hvm_generation_next(handle(), wait, &token));
    if (token == nullptr) return std::nullopt;
    const float* odds = token->alternative_log_probabilities;
    return Token{token->id,
                 token->log_probability,
                 {token->text.data, token->text.size},
                 {token->alternatives, token->alternatives + token->alternative_count},
                 {odds, odds + token->alternative_count},
                 {token->logits, token->logits + token->logit_count}};
  }

  std::unique_ptr<State> state_;
};

// Share one between threads.
class Generator {
 public:
  explicit Generator(const Model& model, const GeneratorOptions& options = {}) {
    const hvm_generator_options raw = {sizeof(raw),
                                       options.cache_bytes,
                                       options.max_sequences,
                                       options.max_step_tokens,
                                       options.reuse_prefixes ? 0 : 1,
                                       options.threads,
                                       options.graphs ? 0 : 1,
                                       detail::View(options.chat_template)};
    hvm_generator* handle = nullptr;
    detail::Check(hvm_generator_create(model.handle(), &raw, &handle));
    handle_.reset(handle);
  }

  hvm_generator* handle() const { return handle_.get(); }

  [[nodiscard]] Generation Submit(const Request& request) const {
    const hvm_sampling sampling = Complete(request.sampling);
    const std::vector<hvm_string> stops = detail::View(request.stop_strings);
    std::vector<hvm_setting> settings;
    for (const auto& [name, value] : request.sampling.settings)
      settings.push_back({name.c_str(), value});
    std::vector<hvm_logit_bias> biases;
    for (const auto& [token, bias] : request.logit_bias) biases.push_back({token, bias});
    auto state = std::make_unique<Generation::State>();
    state->notify = request.notify;

    hvm_request raw = detail::ViewPrompt(request);
    raw.sampling = &sampling;
    raw.seed = request.seed;
    raw.max_tokens = request.max_tokens;
    raw.ignore_end_tokens = request.ignore_end_tokens ? 1 : 0;
    raw.stop_strings = stops.data();
    raw.stop_string_count = stops.size();
    raw.keep_special_tokens = request.keep_special_tokens ? 1 : 0;
    raw.alternatives = request.alternatives;
    raw.logits = request.logits ? 1 : 0;
    raw.answer = request.answer.data();
    raw.answer_count = request.answer.size();
    raw.settings = settings.data();
    raw.setting_count = settings.size();
    raw.logit_biases = biases.data();
    raw.logit_bias_count = biases.size();
    raw.stop_tokens = request.stop_tokens.data();
    raw.stop_token_count = request.stop_tokens.size();
    raw.echo = request.echo;
    raw.scope = {request.scope.data(), request.scope.size()};
    raw.group = request.group;
    const std::vector<hvm_string> kept = detail::View(request.kept_tokens);
    raw.kept_tokens = kept.data();
    raw.kept_token_count = kept.size();
    raw.tokens_are_chat = request.tokens_are_chat ? 1 : 0;
    std::optional<detail::ConstraintView> constraint;
    if (request.constraint) raw.constraint = &constraint.emplace(*request.constraint).raw;
    if (state->notify) {
      raw.notify = [](void* context) { static_cast<Generation::State*>(context)->notify(); };
      raw.notify_context = state.get();
    }
    hvm_generation* generation = nullptr;
    detail::Check(hvm_generator_submit(handle(), &raw, &generation));
    state->handle.reset(generation);
    return Generation(std::move(state));
  }

  // The tokens of the request's prompt.
  std::vector<int32_t> Encode(const Request& request) const {
    const hvm_request raw = detail::ViewPrompt(request);
    return detail::Collect<std::vector<int32_t>>(
        4096, [&](auto... room) { return hvm_generator_encode(handle(), &raw, room...); });
  }

  std::string Decode(const std::vector<int32_t>& tokens) const {
    return detail::Collect<std::string>(8 * tokens.size(), [&](auto... room) {
      return hvm_generator_decode(handle(), tokens.data(), tokens.size(), room...);
    });
  }

  std::string TokenBytes(int32_t token) const {
    return detail::Collect<std::string>(
        15, [&](auto... room) { return hvm_generator_token_bytes(handle(), token, room...); });
  }

  hvm_generator_stats stats() const {
    hvm_generator_stats stats = {};
    stats.struct_size = sizeof(stats);
    detail::Check(hvm_generator_get_stats(handle(), &stats));
    return stats;
  }

 private:
  hvm_sampling Complete(const Sampling& given) const {
    hvm_sampling own = {};
    own.struct_size = sizeof(own);
    detail::Check(hvm_generator_get_sampling(handle(), &own));
    return {sizeof(own),
            given.temperature.value_or(own.temperature),
            given.top_k.value_or(own.top_k),
            given.top_p.value_or(own.top_p),
            given.min_p.value_or(own.min_p),
            given.repetition_penalty.value_or(own.repetition_penalty),
            given.presence_penalty.value_or(own.presence_penalty),
            given.frequency_penalty.value_or(own.frequency_penalty)};
  }

  detail::Handle<hvm_generator> handle_;
};

// For one thread at a time.
class Encoder {
 public:
  explicit Encoder(const Model& model, const ExecutorOptions& options = {}) {
    const hvm_executor_options raw = detail::View(options);
    hvm_encoder* handle = nullptr;
    detail::Check(hvm_encoder_create(model.handle(), &raw, &handle));
    handle_.reset(handle);
  }

  hvm_encoder* handle() const { return handle_.get(); }

  // As Executor::SetCanceller.
  void SetCanceller(const Canceller* canceller) const {
    detail::Check(hvm_encoder_set_canceller(handle(), canceller ? canceller->handle() : nullptr));
  }

  // The tokens that the model would read.
  std::vector<int32_t> Encode(const Passage& passage) const {
    const hvm_passage raw = detail::View(passage);
    return detail::Collect<std::vector<int32_t>>(
        512, [&](auto... room) { return hvm_encoder_encode(handle(), &raw, room...); });
  }

  // "embedding" or "scores", then "lengths".
  Tensors Run(const std::vector<Passage>& passages) {
    std::vector<hvm_passage> raw;
    for (const Passage& passage : passages) raw.push_back(detail::View(passage));
    hvm_tensors* outputs = nullptr;
    detail::Check(hvm_encoder_run(handle_.get(), raw.data(), raw.size(), &outputs));
    return Tensors(outputs);
  }

 private:
  detail::Handle<hvm_encoder> handle_;
};

}  // namespace v1
}  // namespace hvm

#endif  // HVM_LANGUAGE_HPP_
