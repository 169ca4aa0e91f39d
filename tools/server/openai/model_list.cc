// /v1/models.
#include <array>

#include "tools/server/endpoints.h"
#include "tools/server/json.h"

namespace hvm::server {
namespace {

JsonObject Card(const ServedModel& model, const Catalog& catalog) {
  constexpr std::array kTasks = {"tensors", "generate", "embed", "score"};
  JsonObject card = {{"id", model.name},
                     {"object", "model"},
                     {"created", catalog.load_time()},
                     {"owned_by", "hidet-vm"},
                     {"task", kTasks.at(static_cast<size_t>(model.task))}};
  if (model.generator) card["max_model_len"] = model.generator->stats().context_length;
  return card;
}

}  // namespace

void ListModels(const Call& call) {
  JsonArray cards;
  for (const ServedModel& model : call.catalog.models()) cards.push_back(Card(model, call.catalog));
  call.exchange->Respond({Dump(JsonObject{{"object", "list"}, {"data", cards}})});
}

void RetrieveModel(const Call& call) {
  call.exchange->Respond({Dump(Card(call.catalog.Find(call.model_in_path), call.catalog))});
}

}  // namespace hvm::server
