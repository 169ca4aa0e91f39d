#include "schema/language_model.h"

#include "schema/hvm_generated.h"

namespace hvm::schema {

std::string Encode(const LanguageModel& model) {
  flatbuffers::FlatBufferBuilder builder;
  std::vector<flatbuffers::Offset<fb::SpecialToken>> tokens;
  for (const auto& [name, text] : model.special_tokens) {
    const auto stored_name = builder.CreateString(name);
    tokens.push_back(fb::CreateSpecialToken(builder, stored_name, builder.CreateString(text)));
  }
  const auto special_tokens = builder.CreateVector(tokens);
  const auto end_tokens = builder.CreateVector(model.end_tokens);
  const Sampling& defaults = model.sampling;
  const auto sampling = fb::CreateSampling(
      builder, defaults.temperature, defaults.top_k, defaults.top_p, defaults.min_p,
      defaults.repetition_penalty, defaults.presence_penalty, defaults.frequency_penalty);
  builder.Finish(fb::CreateLanguageModel(builder, static_cast<uint8_t>(model.kind),
                                         model.context_length, model.vocabulary, special_tokens,
                                         model.page_size, model.window, end_tokens, sampling));
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

absl::StatusOr<LanguageModel> DecodeLanguageModel(std::string_view bytes) {
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!verifier.VerifyBuffer<fb::LanguageModel>(nullptr)) {
    return absl::DataLossError("the language model's description is not a valid flatbuffer");
  }
  const auto& stored = *flatbuffers::GetRoot<fb::LanguageModel>(bytes.data());
  const fb::Sampling& defaults = *stored.sampling();
  LanguageModel model = {.kind = static_cast<LanguageModel::Kind>(stored.kind()),
                         .context_length = stored.context_length(),
                         .vocabulary = stored.vocabulary(),
                         .page_size = stored.page_size(),
                         .window = stored.window(),
                         .end_tokens = {stored.end_tokens()->begin(), stored.end_tokens()->end()},
                         .sampling = {defaults.temperature(), defaults.top_k(), defaults.top_p(),
                                      defaults.min_p(), defaults.repetition_penalty(),
                                      defaults.presence_penalty(), defaults.frequency_penalty()}};
  for (const fb::SpecialToken* token : *stored.special_tokens()) {
    model.special_tokens[token->name()->str()] = token->text()->str();
  }
  const bool is_decoder = model.kind == LanguageModel::Kind::kDecoder;
  if (model.kind > LanguageModel::Kind::kEncoder || model.context_length < 1 ||
      model.vocabulary < 1 || (is_decoder && (model.page_size < 1 || model.window < 0))) {
    return absl::DataLossError("the language model's description has an impossible kind or size");
  }
  return model;
}

}  // namespace hvm::schema
