#include "tools/server/anthropic/message_writer.h"

#include <algorithm>

#include "tools/server/conversation/block_writer.h"
#include "tools/server/reply/literal_reader.h"

namespace hvm::server {
namespace {

// Nothing checks it, but clients send back no thinking that lacks one.
constexpr const char* kSignature = "unsigned";

// Here the input tokens leave out those that were cached.
JsonObject MessageUsage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens - usage.cached_tokens},
          {"cache_read_input_tokens", usage.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"output_tokens", usage.completion_tokens}};
}

class MessageWriter final : public BlockWriter {
 public:
  explicit MessageWriter(const Inquiry& inquiry)
      : BlockWriter(inquiry.streams),
        model_(*inquiry.model),
        stop_strings_(inquiry.prompts.front().stop_strings) {}

  std::string Add(const Delta& delta, const Usage& usage) override {
    if (!stop_strings_.empty()) tokens_.push_back(delta.token.id);
    return BlockWriter::Add(delta, usage);
  }

  std::string End(const Usage& usage) override {
    if (!streams()) return WithMember(Dump(Head(usage)), "content", "[" + blocks_ + "]");
    Emit("message_delta",
         {{"delta", JsonObject{{"stop_reason", StopReason()}, {"stop_sequence", StopString()}}},
          {"usage", MessageUsage(usage)}});
    Emit("message_stop", {});
    return TakeEvents();
  }

  std::string Fail(const std::string& error) override { return Event(error, "error"); }

 private:
  void Begin(const Usage& usage) override {
    JsonObject message = Head(usage);
    message["content"] = JsonArray();
    Emit("message_start", {{"message", message}});
  }

  void Open(const Part& block) override {
    JsonObject content = Content(block);
    if (block.kind == Part::Kind::kCall) content["input"] = JsonObject();
    Emit("content_block_start", {{"index", index()}, {"content_block", content}});
  }

  void Extend(const Part& block, const std::string& piece) override {
    JsonObject delta = {{"type", "text_delta"}, {"text", piece}};
    if (block.kind == Part::Kind::kReasoning) {
      delta = {{"type", "thinking_delta"}, {"thinking", piece}};
    } else if (block.kind == Part::Kind::kCall) {
      delta = {{"type", "input_json_delta"}, {"partial_json", piece}};
    }
    Emit("content_block_delta", {{"index", index()}, {"delta", delta}});
  }

  void Close(const Part& block) override {
    if (block.kind == Part::Kind::kReasoning) {
      Emit("content_block_delta",
           {{"index", index()},
            {"delta", JsonObject{{"type", "signature_delta"}, {"signature", kSignature}}}});
    }
    Emit("content_block_stop", {{"index", index()}});
    if (streams()) return;
    const std::string content = Dump(Content(block));
    const bool is_call = block.kind == Part::Kind::kCall;
    AppendItem(blocks_, is_call ? WithMember(content, "input", WholePart(block.text)) : content);
  }

  // Without a call's input.
  static JsonObject Content(const Part& block) {
    if (block.kind == Part::Kind::kText) return {{"type", "text"}, {"text", block.text}};
    if (block.kind == Part::Kind::kReasoning) {
      return {{"type", "thinking"},
              {"thinking", block.text},
              {"signature", block.text.empty() ? "" : kSignature}};
    }
    return {{"type", "tool_use"}, {"id", NewId("toolu_")}, {"name", block.tool}};
  }

  // The message without its content.
  JsonObject Head(const Usage& usage) const {
    return {{"id", NewId("msg_")},         {"type", "message"},
            {"role", "assistant"},         {"model", model_.name},
            {"stop_reason", StopReason()}, {"stop_sequence", StopString()},
            {"usage", MessageUsage(usage)}};
  }

  Json StopReason() const {
    if (finish() == Finish::kNotYet) return nullptr;
    if (finish() == Finish::kLength) return "max_tokens";
    if (finish() == Finish::kToolCalls) return "tool_use";
    return StopString().is_null() ? "end_turn" : "stop_sequence";
  }

  // Null unless it is one of the request's, since the checkpoint may have its own.
  Json StopString() const {
    if (finish() != Finish::kStopString || stop_strings_.empty()) return nullptr;
    const std::string text = model_.generator->Decode(tokens_);
    const auto place = [&](const std::string& stop) { return text.find(stop); };
    const std::string& first = *std::ranges::min_element(stop_strings_, {}, place);
    return place(first) == std::string::npos ? Json() : Json(first);
  }

  const ServedModel& model_;
  const std::vector<std::string> stop_strings_;
  std::vector<int32_t> tokens_;
  std::string blocks_;  // The items of a JSON list.
};

}  // namespace

std::unique_ptr<AnswerWriter> NewMessageWriter(const Inquiry& inquiry) {
  return std::make_unique<MessageWriter>(inquiry);
}

}  // namespace hvm::server
