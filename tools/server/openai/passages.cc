// /v1/embeddings and /v1/rerank.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/escaping.h"
#include "tools/server/endpoints.h"
#include "tools/server/model_field.h"

namespace hvm::server {
namespace {

constexpr size_t kMaxPassages = 2048;         // OpenAI's.
constexpr size_t kMaxQueryCopies = 64 << 20;  // In bytes.
// The most that an answer takes for a float with its comma, and for the rest of a passage's item.
constexpr int64_t kFloatTextBytes = 24;
constexpr int64_t kPassageItemBytes = 96;

int64_t WidthOf(const ServedModel& model) { return model.model.outputs().at(0).shape.at(1); }

JsonObject PassageUsage(Exchange& exchange, std::span<const Encoded> rows) {
  int64_t tokens = 0;
  for (const Encoded& row : rows) tokens += row.tokens;
  exchange.Note("prompt_tokens", std::to_string(tokens));
  return {{"prompt_tokens", tokens}, {"total_tokens", tokens}};
}

void CheckPassageAnswer(const Call& call, int64_t bytes, const char* remedy, const char* field) {
  if (bytes <= call.max_answer_bytes) return;
  throw AnswerTooLarge("may take", bytes, call.max_answer_bytes, remedy, field);
}

Json Vector(std::span<const float> values, bool is_base64) {
  if (!is_base64) return JsonArray(values.begin(), values.end());
  return Json(
      absl::Base64Escape({reinterpret_cast<const char*>(values.data()), values.size_bytes()}));
}

// Another tokenizer's ids would give a meaningless vector. Only the frame tells them from the
// model's own.
void CheckFrame(const ServedModel& model, const Text& input) {
  if (input.text || !model.frame) return;
  const auto [first, last] = *model.frame;
  const int32_t front = input.tokens.front();
  const int32_t back = input.tokens.back();
  if ((first || last) && first.value_or(front) == front && last.value_or(back) == back) return;
  std::string own = first ? absl::StrCat("begin with ", *first) : "";
  if (last) absl::StrAppend(&own, first ? " and " : "", "end with ", *last);
  throw BadField(input.field, "has token ids that may be another tokenizer's: those of '",
                 model.name, "' ", own.empty() ? "have no special token to tell them by" : own,
                 "; send text, as LangChain's OpenAIEmbeddings does with "
                 "check_embedding_ctx_length=False");
}

// An encoder's text can be cut only to its context, which other servers ask for with -1.
bool ReadTruncation(Fields& fields) {
  fields.Allow("truncate_prompt_tokens", -1);
  return fields.Flag("truncate") || fields.Find("truncate_prompt_tokens");
}

// The probability of the only label, or of the second of two.
double Relevance(std::span<const float> logits) {
  const double odds = logits.size() == 1 ? logits[0] : logits[1] - logits[0];
  return 1 / (1 + std::exp(-odds));
}

}  // namespace

void Embed(const Call& call) {
  const Json body = ParseJson(call.exchange->request().body);
  Fields fields(body);
  ServedModel& model = ReadModel(call, fields, Task::kEmbed);
  std::vector<Text> texts = ReadTexts(fields.Get("input"), kMaxPassages);
  const std::optional<Field> format = fields.Find("encoding_format");
  const bool is_base64 = format && format->Choice({"float", "base64"}) == "base64";
  const bool truncates = ReadTruncation(fields);
  fields.Allow("dimensions", WidthOf(model));
  fields.Ignore({"user"});
  fields.RefuseTheRest();
  for (const Text& text : texts) CheckFrame(model, text);
  const int64_t vector_bytes =
      is_base64 ? WidthOf(model) * 16 / 3 : WidthOf(model) * kFloatTextBytes;
  CheckPassageAnswer(call, std::ssize(texts) * (kPassageItemBytes + vector_bytes),
                     is_base64 ? "send fewer inputs" : "send fewer inputs, or ask for base64",
                     "input");

  Job job = call.NewJob(model);
  for (Text& text : texts) {
    job.passages.push_back({std::move(text.text), {}, std::move(text.tokens), truncates});
  }
  job.on_encoded = [exchange = call.exchange, &model, is_base64](std::span<const Encoded> rows) {
    const std::string head = Dump(JsonObject{
        {"object", "list"}, {"model", model.name}, {"usage", PassageUsage(*exchange, rows)}});
    std::string data;
    for (size_t i = 0; i < rows.size(); ++i) {
      AppendItem(data, Dump(JsonObject{{"object", "embedding"},
                                       {"index", i},
                                       {"embedding", Vector(rows[i].values, is_base64)}}));
    }
    exchange->Respond({WithMember(head, "data", "[" + data + "]")});
  };
  model.runners->Push(std::move(job));
}

void Rerank(const Call& call) {
  const Json body = ParseJson(call.exchange->request().body);
  Fields fields(body);
  ServedModel& model = ReadModel(call, fields, Task::kScore);
  if (WidthOf(model) > 2) {
    throw BadField("model", "is '", model.name, "', which has ", WidthOf(model),
                   " labels; give a reranker, which has one or two");
  }
  const std::string query = fields.Get("query").String();
  std::vector<std::string> documents;
  for (const Field& item : fields.Get("documents").Items(1, kMaxPassages)) {
    documents.push_back((item.json().is_object() ? Fields(item).Get("text") : item).String());
  }
  // Each passage has a copy of the query.
  if (query.size() * documents.size() > kMaxQueryCopies) {
    throw BadField("query", "is too long for ", documents.size(), " documents; shorten it");
  }
  size_t count = documents.size();
  if (const auto top = fields.Find("top_n"))
    count = std::min<size_t>(count, top->Integer(1, INT32_MAX));
  const bool returns_documents = fields.Flag("return_documents", true);
  const bool truncates = ReadTruncation(fields);
  fields.Ignore({"user"});
  fields.RefuseTheRest();
  std::vector<int64_t> item_bytes;
  for (const std::string& document : documents) {
    item_bytes.push_back(kPassageItemBytes + (returns_documents ? std::ssize(document) : 0));
  }
  std::ranges::sort(item_bytes, std::greater());
  item_bytes.resize(count);
  CheckPassageAnswer(call, std::reduce(item_bytes.begin(), item_bytes.end()),
                     "give a smaller `top_n`, or turn `return_documents` off", "documents");

  Job job = call.NewJob(model);
  for (const std::string& document : documents) {
    job.passages.push_back({query, document, {}, truncates});
  }
  job.on_encoded = [exchange = call.exchange, &model, count, returns_documents,
                    documents = std::move(documents)](std::span<const Encoded> rows) {
    JsonObject answer = {
        {"id", NewId("rerank-")}, {"model", model.name}, {"usage", PassageUsage(*exchange, rows)}};
    std::vector<size_t> order(rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(),
                             [&](size_t index) { return Relevance(rows[index].values); });
    JsonArray& results = answer["results"].emplace_array();
    for (const size_t index : std::span(order).first(count)) {
      JsonObject result = {{"index", index}, {"relevance_score", Relevance(rows[index].values)}};
      if (returns_documents) result["document"] = JsonObject{{"text", documents[index]}};
      results.push_back(std::move(result));
    }
    exchange->Respond({Dump(std::move(answer))});
  };
  model.runners->Push(std::move(job));
}

}  // namespace hvm::server
