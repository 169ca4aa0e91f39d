#include "tools/server/reply/formats.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "tools/server/json.h"

namespace hvm::server {
namespace {

const ReasoningFormat kThinkTags = {.open = "<think>", .close = "</think>"};

const std::vector<ReasoningFormat> kReasoningFormats = {
    // gpt-oss's Harmony.
    {.signs = {"<|start|>assistant<|channel|>"},
     .open = "<|channel|>analysis<|message|>",
     .close = "<|end|><|start|>assistant",
     .text_headers = {"<|channel|>final<|message|>",
                      "<|channel|>final <|constrain|>json<|message|>"},
     .frame = {"<|channel|>commentary", "<|channel|>analysis", "<|channel|>final", "<|message|>",
               "<|end|>", "<|start|>assistant"}},
    // Gemma 4.
    {.signs = {"<|turn>model"}, .open = "<|channel>thought", .close = "<channel|>"},
    // Mistral.
    {.signs = {"[THINK]"}, .open = "[THINK]", .close = "[/THINK]"},
};

const Notation kPython = {.open = "(", .separator = ", ", .close = ")", .after_key = "="};
const Notation kGemma = {.open = "{",
                         .separator = ",",
                         .close = "}",
                         .after_key = ":",
                         .quote = "<|\"|>",
                         .sorts_keys = true};
const Notation kQwenTags = {.before_key = "\n<parameter=",
                            .after_key = ">",
                            .before_value = "\n",
                            .after_value = "\n</parameter>"};
const Notation kGlmTags = {.before_key = "\n<arg_key>",
                           .after_key = "</arg_key>",
                           .before_value = "\n<arg_value>",
                           .after_value = "</arg_value>"};

// The first whose sign is found is taken.
const std::vector<ToolFormat> kToolFormats = {
    // Qwen3-Coder, Qwen 3.5 and later, and Nemotron 3. They sometimes leave out the first tag.
    {.signs = {"<tool_call><function="},
     .openers = {"<tool_call>\n<function=", "<function="},
     .after_name = ">",
     .notation = &kQwenTags,
     .after_arguments = "\n</function>",
     .closer = "\n</tool_call>"},
    // GLM 4.5 and later.
    {.signs = {"</arg_key><arg_value>"},
     .openers = {"<tool_call>"},
     .notation = &kGlmTags,
     .after_arguments = "\n</tool_call>",
     .stop = "<|observation|>"},
    // Granite 3.
    {.signs = {"<|start_of_role|>available_tools", "<|start_of_role|>tools"},
     .openers = {"<|tool_call|>[", "<tool_call>["},
     .arguments_key = "arguments",
     .separator = ", ",
     .closer = "]"},
    // Hermes, Qwen 2.5 and 3, Granite 4 and SmolLM3.
    {.signs = {R"(<tool_call>{"name")", R"(<tool_call>{"arguments")"},
     .openers = {"<tool_call>\n"},
     .arguments_key = "arguments",
     .closer = "\n</tool_call>"},
    // Llama 3.1 to 3.3.
    {.signs = {R"({"name":"weather","parameters":{"city")"},
     .openers = {"", "<|python_tag|>"},
     .arguments_key = "parameters",
     .separator = "; "},
    // Mistral, from Small 3.2 on. That one may put an id after the name.
    {.signs = {"[ARGS]"},
     .openers = {"[TOOL_CALLS]"},
     .remarks = {"", "[CALL_ID]"},
     .after_name = "[ARGS]"},
    // Mistral, before that.
    {.signs = {"[TOOL_CALLS]["},
     .openers = {"[TOOL_CALLS] ["},
     .arguments_key = "arguments",
     .separator = ", ",
     .closer = "]"},
    // gpt-oss's Harmony, which names the recipient before or after the channel.
    {.signs = {"to=functions."},
     .openers = {"<|channel|>commentary to=functions.", " to=functions."},
     .remarks = {" <|constrain|>json", " json", "<|channel|>commentary <|constrain|>json",
                 "<|channel|>commentary json"},
     .after_name = "<|message|>",
     .stop = "<|call|>"},
    // Gemma 4.
    {.signs = {"<|tool_call>call:"},
     .openers = {"<|tool_call>call:"},
     .notation = &kGemma,
     .closer = "<tool_call|>",
     .stop = "<|tool_response>"},
    // LFM2.
    {.signs = {"<|tool_call_start|>", "<|tool_list_start|>", "Listoftools:["},
     .openers = {"<|tool_call_start|>["},
     .notation = &kPython,
     .separator = ", ",
     .closer = "]<|tool_call_end|>"},
    // Olmo 3.
    {.signs = {"<function_calls>weather("},
     .openers = {"<function_calls>"},
     .notation = &kPython,
     .separator = "\n",
     .closer = "</function_calls>"},
};

// The constraint makes the model's first word a choice between these two, which even a small model
// makes well. Left to itself, it would seldom begin a tag that it was only told of.
const ToolFormat kDescribed = {
    .openers = {"Call: "}, .arguments_key = "arguments", .text_header = "Answer: "};

template <typename Format>
const Format* FindBySign(const std::vector<Format>& formats, std::string prompts) {
  std::erase_if(prompts, absl::ascii_isspace);
  const auto is_there = [&](const std::string& sign) { return prompts.find(sign) != prompts.npos; };
  const auto found = std::ranges::find_if(
      formats, [&](const Format& format) { return std::ranges::any_of(format.signs, is_there); });
  return found == formats.end() ? nullptr : &*found;
}

using Phrases = std::vector<Phrase>;

Phrase Quoted(std::string text) { return {std::move(text), true}; }

void Append(Phrases& phrases, std::initializer_list<Phrase> more) {
  phrases.insert(phrases.end(), more);
}

void AppendArguments(Phrases& phrases, const Notation* notation, const std::string& arguments) {
  const Json object = notation ? ParseJson(arguments) : Json();
  if (notation == nullptr || !object.is_object()) return Append(phrases, {Quoted(arguments)});
  Fields fields(object, arguments);
  Append(phrases, {{notation->open}});
  std::string separator;
  for (const std::string& key : fields.keys()) {
    const std::optional<Field> value = fields.Find(key);
    const bool is_bare =
        value && value->json().is_string() && (notation->has_tags() || !notation->quote.empty());
    const std::string quote = is_bare ? notation->quote : "";
    const std::string json = value ? value->Verbatim() : "null";
    Append(phrases, {{std::exchange(separator, notation->separator) + notation->before_key},
                     Quoted(key),
                     {notation->after_key + notation->before_value + quote},
                     Quoted(is_bare ? value->String() : json),
                     {quote + notation->after_value}});
  }
  Append(phrases, {{notation->close}});
}

void AppendCall(Phrases& phrases, const ToolFormat& format, const std::string& tool,
                const std::string& arguments) {
  if (!format.arguments_key.empty()) {
    const auto [before, after] = Envelope(format, tool);
    return Append(phrases, {Quoted(before + arguments + after)});
  }
  Append(phrases, {Quoted(tool), {format.remarks.front() + format.after_name}});
  AppendArguments(phrases, format.notation, arguments);
  Append(phrases, {{format.after_arguments}});
}

}  // namespace

const ReasoningFormat& ThinkTags() { return kThinkTags; }

const ReasoningFormat& FindReasoningFormat(const std::string& prompts) {
  const ReasoningFormat* found = FindBySign(kReasoningFormats, prompts);
  return found ? *found : kThinkTags;
}

const ToolFormat* FindToolFormat(const std::string& prompts) {
  return FindBySign(kToolFormats, prompts);
}

const ToolFormat& DescribedToolFormat() { return kDescribed; }

Strings Markers(const ReasoningFormat& reasoning, const ToolFormat* calls) {
  Strings markers = {reasoning.open, reasoning.close};
  const auto add = [&](const Strings& more) {
    markers.insert(markers.end(), more.begin(), more.end());
  };
  add(reasoning.text_headers);
  add(reasoning.frame);
  if (calls == nullptr) return markers;
  if (!calls->only_begins_reply()) add(calls->openers);
  add(calls->remarks);
  add({calls->after_name, calls->after_arguments, calls->closer, calls->stop, calls->text_header});
  if (const Notation* notation = calls->notation) {
    add({notation->before_key, notation->after_key, notation->before_value, notation->after_value,
         notation->quote});
  }
  std::erase(markers, "");
  return markers;
}

std::vector<Phrase> WriteCalls(const ToolFormat& format,
                               const std::vector<std::pair<std::string, std::string>>& calls) {
  const std::string& opener = format.openers.front();
  const std::string separator =
      format.separator.empty() ? format.closer + "\n" + opener : format.separator;
  Phrases phrases;
  for (const auto& [tool, arguments] : calls) {
    Append(phrases, {{phrases.empty() ? opener : separator}});
    AppendCall(phrases, format, tool, arguments);
  }
  Append(phrases, {{format.closer}});
  return phrases;
}

std::string WriteCall(const ToolFormat& format, const std::string& tool,
                      const std::string& arguments) {
  std::string text;
  for (const Phrase& phrase : WriteCalls(format, {{tool, arguments}})) text += phrase.text;
  return text;
}

std::pair<std::string, std::string> Envelope(const ToolFormat& format, const std::string& tool) {
  return {absl::StrCat(R"({"name": )", Dump(Json(tool)), ", \"", format.arguments_key, "\": "),
          "}"};
}

}  // namespace hvm::server
