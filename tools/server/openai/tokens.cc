// /tokenize and /detokenize, which other servers have beside OpenAI's API.
#include "absl/strings/str_join.h"
#include "tools/server/conversation/prompt.h"
#include "tools/server/endpoints.h"
#include "tools/server/model_field.h"
#include "tools/server/openai/chat_messages.h"

namespace hvm::server {
namespace {

constexpr size_t kMaxDecodedTokens = 1 << 21;

}  // namespace

void Tokenize(const Call& call) {
  const std::string& text = call.exchange->request().body;
  const Json body = ParseJson(text);
  Fields fields(body, text);
  ServedModel& model = ReadModel(call, fields, Task::kGenerate);
  Inquiry inquiry = {.model = &model, .prompts = {Request()}};
  if (fields.Find("messages")) {
    SetPrompt(ReadChat(fields), inquiry);
  } else {
    inquiry.prompts.front().text = fields.Get("prompt").String();
  }
  fields.Allow("add_special_tokens", inquiry.rules == nullptr);  // A template writes its own.
  fields.Allow("return_token_strs", false);
  fields.RefuseTheRest();

  const std::vector<int32_t> tokens = EncodePrompt(model, inquiry.prompts.front());
  const std::string head = Dump(JsonObject{
      {"count", tokens.size()}, {"max_model_len", model.generator->stats().context_length}});
  call.exchange->Respond({WithMember(head, "tokens", "[" + absl::StrJoin(tokens, ",") + "]")});
}

void Detokenize(const Call& call) {
  const Json body = ParseJson(call.exchange->request().body);
  Fields fields(body);
  const ServedModel& model = ReadModel(call, fields, Task::kGenerate);
  const std::vector<int32_t> tokens = fields.Get("tokens").TokenIds(0, kMaxDecodedTokens);
  fields.RefuseTheRest();
  call.exchange->Respond({Dump(JsonObject{{"prompt", model.generator->Decode(tokens)}})});
}

}  // namespace hvm::server
