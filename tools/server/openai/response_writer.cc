#include "tools/server/openai/response_writer.h"

#include <ctime>
#include <utility>

#include "tools/server/conversation/block_writer.h"
#include "tools/server/reply/scanner.h"

namespace hvm::server {
namespace {

// How one kind of output item is written.
struct ItemForm {
  const char* type;
  const char* id_prefix;
  const char* events;  // What the names of its `.delta` and `.done` events begin with.
  const char* key;     // Of its text.
  const char* part;    // The type of the content part that holds its text, unless it is a call.
};

constexpr ItemForm kTextItem = {"message", "msg_", "response.output_text", "text", "output_text"};
constexpr ItemForm kReasoningItem = {"reasoning", "rs_", "response.reasoning_text", "text",
                                     "reasoning_text"};
constexpr ItemForm kFunctionItem = {"function_call", "fc_", "response.function_call_arguments",
                                    "arguments"};
constexpr ItemForm kFreeFormItem = {"custom_tool_call", "ctc_", "response.custom_tool_call_input",
                                    "input"};

// Takes a free-form tool's text out of its arguments, as they stream. If the model gives it other
// arguments than its one, the tool gets them all.
class FreeFormInput {
 public:
  // No piece ends inside an escape.
  std::string Push(const std::string& piece) {
    in_.Append(piece);
    if (is_string_ == Match::kNotYet) {
      is_string_ = in_.Take(absl::StrCat("{ \"", kFreeFormArgument, "\" : \""));
    }
    if (is_string_ == Match::kNotYet) return "";
    const std::string_view rest = in_.rest();
    if (is_string_ == Match::kNo) return std::string(in_.Skip(rest.size()));
    size_t size = 0;
    while (size < rest.size() && rest[size] != '"') size += rest[size] == '\\' ? 2 : 1;
    return Field(ParseJson("\"" + std::string(in_.Skip(size)) + "\""), "").String();
  }

 private:
  Scanner in_;
  Match is_string_ = Match::kNotYet;
};

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(const Inquiry& inquiry, JsonObject settings, OfferedTools tools)
      : BlockWriter(inquiry.streams), response_(std::move(settings)), tools_(std::move(tools)) {
    response_.insert({{"id", NewId("resp_")},
                      {"object", "response"},
                      {"created_at", std::time(nullptr)},
                      {"model", inquiry.model->name},
                      {"status", "in_progress"},
                      {"error", nullptr},
                      {"incomplete_details", nullptr},
                      {"store", false},
                      {"output", JsonArray()}});
  }

  std::string End(const Usage& usage) override {
    response_["status"] = StatusText();
    if (finish() == Finish::kLength) {
      response_["incomplete_details"] = JsonObject{{"reason", "max_output_tokens"}};
    }
    response_["usage"] = JsonObject{
        {"input_tokens", usage.prompt_tokens},
        {"input_tokens_details",
         JsonObject{{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
        {"output_tokens", usage.completion_tokens},
        {"output_tokens_details", JsonObject{{"reasoning_tokens", usage.reasoning_tokens}}},
        {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
    if (!streams()) return Dump(response_);
    Send("response." + StatusText(), {{"response", response_}});
    return TakeEvents();
  }

  // The schema has the error's fields in the event itself, and clients look for them in `error`.
  std::string Fail(const std::string& error) override {
    JsonObject event = ParseJson(error).as_object();
    for (const char* key : {"message", "code", "param"}) {
      Json value = event.at("error").at(key);
      event[key] = std::move(value);
    }
    Send("error", std::move(event));
    return TakeEvents();
  }

 private:
  void Begin(const Usage& /*usage*/) override {
    Send("response.created", {{"response", response_}});
    Send("response.in_progress", {{"response", response_}});
  }

  void Open(const Part& block) override {
    form_ = block.kind == Part::Kind::kText        ? &kTextItem
            : block.kind == Part::Kind::kReasoning ? &kReasoningItem
            : tools_.at(block.tool).is_free_form   ? &kFreeFormItem
                                                   : &kFunctionItem;
    input_ = {};
    text_.clear();
    item_ = {{"type", form_->type}, {"id", NewId(form_->id_prefix)}, {"status", "in_progress"}};
    if (form_ == &kTextItem) item_["role"] = "assistant";
    if (form_ == &kReasoningItem) item_["summary"] = JsonArray();
    if (has_part()) {
      item_["content"] = JsonArray();
    } else {
      const OfferedTool& tool = tools_.at(block.tool);
      item_.insert({{"call_id", NewId("call_")}, {"name", tool.name}, {form_->key, ""}});
      if (!tool.group.empty()) item_["namespace"] = tool.group;
    }
    Send("response.output_item.added", {{"output_index", index()}, {"item", item_}});
    if (has_part()) SendInItem("response.content_part.added", {{"part", ContentPart("")}});
  }

  void Extend(const Part& /*block*/, const std::string& piece) override {
    const std::string shown = form_ == &kFreeFormItem ? input_.Push(piece) : piece;
    text_ += shown;
    if (!shown.empty()) SendText(".delta", {{"delta", shown}});
  }

  void Close(const Part& block) override {
    const std::string text = std::move(text_);
    JsonObject done = {{form_->key, text}};
    if (form_ == &kFunctionItem) done["name"] = item_.at("name");
    SendText(".done", std::move(done));
    if (has_part()) {
      SendInItem("response.content_part.done", {{"part", ContentPart(text)}});
      item_["content"].as_array().push_back(ContentPart(text));
    } else {
      item_[form_->key] = text;
    }
    item_["status"] = has_part() ? StatusText() : block.ends_call ? "completed" : "incomplete";
    Send("response.output_item.done", {{"output_index", index()}, {"item", item_}});
    response_["output"].as_array().push_back(item_);
  }

  bool has_part() const { return form_->part != nullptr; }
  std::string StatusText() const {
    return finish() == Finish::kLength ? "incomplete" : "completed";
  }

  JsonObject ContentPart(const std::string& text) const {
    JsonObject part = {{"type", form_->part}, {"text", text}};
    if (form_ == &kTextItem) part["annotations"] = JsonArray();
    return part;
  }

  void SendText(const char* suffix, JsonObject members) {
    if (form_ == &kTextItem) members["logprobs"] = JsonArray();
    SendInItem(absl::StrCat(form_->events, suffix), std::move(members));
  }

  void SendInItem(const std::string& type, JsonObject members) {
    members.insert({{"item_id", item_.at("id")}, {"output_index", index()}});
    if (has_part()) members["content_index"] = 0;
    Send(type, std::move(members));
  }

  void Send(const std::string& type, JsonObject members) {
    members["sequence_number"] = sequence_++;
    Emit(type, members);
  }

  JsonObject response_;
  const OfferedTools tools_;
  size_t sequence_ = 0;
  // The item that is open.
  const ItemForm* form_ = nullptr;
  JsonObject item_;
  std::string text_;
  FreeFormInput input_;
};

}  // namespace

std::unique_ptr<AnswerWriter> NewResponseWriter(const Inquiry& inquiry, JsonObject settings,
                                                OfferedTools tools) {
  return std::make_unique<ResponseWriter>(inquiry, std::move(settings), std::move(tools));
}

}  // namespace hvm::server
