#include "schema/language_model.h"

#include <algorithm>
#include <functional>

#include "schema/hvm_generated.h"

namespace hvm::schema {
namespace {

// A list that the file lacks is empty.
template <typename Stored, typename Convert = std::identity>
auto ListOf(const flatbuffers::Vector<Stored>* stored, const Convert& convert = {}) {
  std::vector<std::decay_t<decltype(convert(stored->Get(0)))>> list;
  if (stored == nullptr) return list;
  for (const auto item : *stored) list.push_back(convert(item));
  return list;
}

std::vector<StatePool> PoolsOf(const fb::LanguageModel& stored) {
  using enum StatePool::Kind;
  if (stored.pools() == nullptr)
    return {{stored.window() == 0 ? kPaged : kWindowed, stored.window()}};
  return ListOf(stored.pools(), [](const fb::StatePool* pool) {
    return StatePool{static_cast<StatePool::Kind>(pool->kind()), pool->window(),
                     pool->slot_pages()};
  });
}

bool ArePossible(const std::vector<StatePool>& pools) {
  using enum StatePool::Kind;
  const auto is_possible = [&](const StatePool& pool) {
    if (pool.kind == kRecurrent) {
      return &pool == &pools.back() && pool.slot_pages > 0 &&
             pool.slot_pages <= StatePool::kMaxSlotPages;
    }
    return pool.slot_pages == 0 &&
           (pool.kind == kPaged || (pool.kind == kWindowed && pool.window > 0));
  };
  return !pools.empty() && std::ranges::all_of(pools, is_possible);
}

bool HasPossibleRules(const LanguageModel& model) {
  const auto are_ids = [&](const std::vector<int32_t>& ids) {
    return std::ranges::all_of(ids, [&](int32_t id) { return id >= 0 && id < model.vocabulary; });
  };
  const auto is_word = [&](const auto& ids) { return !ids.empty() && are_ids(ids); };
  return are_ids(model.suppress_tokens) && are_ids(model.begin_suppress_tokens) &&
         std::ranges::all_of(model.bad_words_ids, is_word) &&
         std::ranges::count(model.stop_strings, "") == 0;
}

}  // namespace

std::string Encode(const LanguageModel& model) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::SpecialToken>> special_tokens;
  for (const auto& [name, text] : model.special_tokens) {
    const auto stored_name = builder.CreateString(name);
    special_tokens.push_back(
        fb::CreateSpecialToken(builder, stored_name, builder.CreateString(text)));
  }
  std::vector<flatbuffers::Offset<fb::TokenList>> bad_words;
  for (const std::vector<int32_t>& word : model.bad_words_ids) {
    bad_words.push_back(fb::CreateTokenListDirect(builder, &word));
  }
  std::vector<flatbuffers::Offset<flatbuffers::String>> stops;
  for (const std::string& stop : model.stop_strings) stops.push_back(builder.CreateString(stop));
  std::vector<flatbuffers::Offset<fb::StatePool>> pools;
  for (const StatePool& pool : model.pools) {
    pools.push_back(fb::CreateStatePool(builder, static_cast<uint8_t>(pool.kind), pool.window,
                                        pool.slot_pages));
  }
  const Sampling& own = model.sampling;
  const auto sampling = fb::CreateSampling(builder, own.temperature, own.top_k, own.top_p,
                                           own.min_p, own.repetition_penalty, own.presence_penalty,
                                           own.frequency_penalty, own.min_tokens);
  builder.Finish(fb::CreateLanguageModelDirect(
      builder, static_cast<uint8_t>(model.kind), model.context_length, model.vocabulary,
      &special_tokens, model.page_size, /*window=*/0, &model.end_tokens, sampling,
      &model.suppress_tokens, &model.begin_suppress_tokens, &bad_words, &stops, &pools,
      model.hides_nan));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

absl::StatusOr<LanguageModel> DecodeLanguageModel(std::string_view bytes) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!verifier.VerifyBuffer<fb::LanguageModel>(nullptr)) {
    return absl::DataLossError("the language model's description is not a valid flatbuffer");
  }
  const auto& stored = *flatbuffers::GetRoot<fb::LanguageModel>(bytes.data());
  const fb::Sampling& own = *stored.sampling();
  LanguageModel model = {
      .kind = static_cast<LanguageModel::Kind>(stored.kind()),
      .context_length = stored.context_length(),
      .vocabulary = stored.vocabulary(),
      .page_size = stored.page_size(),
      .pools = PoolsOf(stored),
      .end_tokens = ListOf(stored.end_tokens()),
      .sampling = {own.temperature(), own.top_k(), own.top_p(), own.min_p(),
                   own.repetition_penalty(), own.presence_penalty(), own.frequency_penalty(),
                   own.min_tokens()},
      .suppress_tokens = ListOf(stored.suppress_tokens()),
      .begin_suppress_tokens = ListOf(stored.begin_suppress_tokens()),
      .bad_words_ids =
          ListOf(stored.bad_words_ids(), [](const auto* word) { return ListOf(word->tokens()); }),
      .stop_strings = ListOf(stored.stop_strings(), [](const auto* stop) { return stop->str(); }),
      .hides_nan = stored.hides_nan()};
  for (const fb::SpecialToken* token : *stored.special_tokens()) {
    model.special_tokens[token->name()->str()] = token->text()->str();
  }
  const bool is_decoder = model.kind == LanguageModel::Kind::kDecoder;
  if (model.kind > LanguageModel::Kind::kEncoder || model.context_length < 1 ||
      model.vocabulary < 1 || (is_decoder && model.page_size < 1) || !ArePossible(model.pools)) {
    return absl::DataLossError("the language model's description has an impossible kind or size");
  }
  if (!HasPossibleRules(model)) {
    return absl::DataLossError(
        "the language model bans a token that it lacks, or has an empty bad word or stop string");
  }
  return model;
}

}  // namespace hvm::schema
