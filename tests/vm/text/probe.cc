// Lets the Python tests, where the oracles are, drive the tokenizer and the chat template.
//
// Usage: text_probe tokenizer|template|checkpoint PATH < REQUESTS
// Reads a JSON list of requests and prints the list of answers, which several threads work out
// with one shared object.

#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>

#include "compiler/frontend/checkpoint/tokenizer.h"
#include "vm/llm/language.h"
#include "vm/text/chat_template.h"
#include "vm/text/json.h"
#include "vm/text/tokenizer.h"

namespace hvm::text {
namespace {

std::string ReadAll(std::istream& stream) {
  std::ostringstream text;
  text << stream.rdbuf();
  return text.str();
}

Value Object(std::initializer_list<std::pair<std::string_view, Value>> fields) {
  Dict entries;
  for (const auto& [name, value] : fields) entries.emplace_back(Value::String(name), value);
  return Value::Of(std::move(entries));
}

Value Error(const absl::Status& status) {
  return Object({{"error", Value::String(std::string(status.message()))}});
}

Value Integers(const std::vector<int32_t>& integers) {
  List items;
  for (const int32_t integer : integers) items.push_back(Value::Integer(integer));
  return Value::Of(std::move(items));
}

Value Encode(const Tokenizer& tokenizer, const Value& request) {
  EncodeOptions options{.add_special_tokens = request["special"].truth()};
  if (!request["max_length"].is_absent()) options.max_length = request["max_length"].integer();
  if (!request["enough"].is_absent()) options.enough = request["enough"].integer();
  std::string text(request["text"].text());
  for (const Value& byte : request["bytes"].items()) text += static_cast<char>(byte.integer());
  const auto encoding = request["pair"].is_absent()
                            ? tokenizer.Encode(text, options)
                            : tokenizer.EncodePair(text, request["pair"].text(), options);
  if (!encoding.ok()) return Error(encoding.status());
  if (encoding->is_partial) return Object({{"first_ids", Integers(encoding->ids)}});
  return Object({{"ids", Integers(encoding->ids)},
                 {"type_ids", Integers(encoding->type_ids)},
                 {"dropped", Value::Integer(encoding->dropped)}});
}

Value Decode(const Tokenizer& tokenizer, const Value& request) {
  const DecodeOptions options{.skip_special_tokens = !request["special"].truth()};
  StreamDecoder stream(tokenizer, options);
  std::vector<int32_t> ids;
  List pieces;
  for (const Value& id : request["ids"].items()) {
    ids.push_back(static_cast<int32_t>(id.integer()));
    pieces.push_back(Value::String(stream.Push(ids.back())));
  }
  pieces.push_back(Value::String(stream.Finish()));
  return Object({{"text", Value::String(tokenizer.Decode(ids, options))},
                 {"pieces", Value::Of(std::move(pieces))}});
}

Value Answer(const Tokenizer& tokenizer, const Value& request) {
  if (request["token"].is_absent()) {
    return request["ids"].is_absent() ? Encode(tokenizer, request) : Decode(tokenizer, request);
  }
  return Object({{"id", Value::Integer(tokenizer.FindToken(request["token"].text()).value_or(-1))},
                 {"size", Value::Integer(tokenizer.vocabulary_size())}});
}

Chat ChatOf(const Value& request) {
  return {
      .messages = request["messages"].text(),
      .tools = request["tools"].text(),
      .special_tokens = request["special_tokens"].text(),
      .variables = request["variables"].text(),
  };
}

Value Answer(const ChatTemplate& chat_template, const Value& request) {
  const auto text = chat_template.Render(ChatOf(request));
  return text.ok() ? Object({{"text", Value::String(*text)}}) : Error(text.status());
}

Value Answer(const vm::llm::Language& language, const Value& request) {
  if (!language.tokenizer.ok()) return Error(language.tokenizer.status());
  if (request["describe"].truth()) {
    Dict named;
    for (const auto& [name, token] : language.description.special_tokens) {
      named.emplace_back(Value::String(name), Value::String(token));
    }
    return Object({{"special_tokens", Value::Of(std::move(named))},
                   {"chat_ends", Integers(language.EndTokens(/*is_chat=*/true))}});
  }
  if (request["messages"].is_absent()) return Answer(*language.tokenizer, request);
  const auto encoding = language.EncodeChat(ChatOf(request), /*must_fit=*/false);
  return encoding.ok() ? Object({{"ids", Integers(encoding->ids)}}) : Error(encoding.status());
}

// What a model would have that was compiled from the folder.
absl::StatusOr<vm::llm::Language> LoadCheckpoint(const std::string& folder) {
  schema::LanguageModel model = {.vocabulary = INT32_MAX};
  std::map<std::string, std::string> assets;
  try {
    hf::AddTokenizer(folder, hf::Json::Read(folder + "/config.json"), model, assets);
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(error.what());
  }
  return vm::llm::Language::Load(model, [&](const char* name) {
    return assets.contains(name) ? std::optional(assets.at(name)) : std::nullopt;
  });
}

template <typename Subject>
List AnswerAll(const absl::StatusOr<Subject>& subject, const List& requests) {
  constexpr size_t kThreads = 4;
  if (!subject.ok()) return List(requests.size(), Error(subject.status()));
  List answers(requests.size());
  std::vector<std::thread> threads;
  for (size_t first = 0; first < kThreads; ++first) {
    threads.emplace_back([&, first] {
      for (size_t i = first; i < requests.size(); i += kThreads) {
        answers[i] = Answer(*subject, requests[i]);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return answers;
}

List AnswerAll(std::string_view kind, const std::string& path, const List& requests) {
  if (kind == "checkpoint") return AnswerAll(LoadCheckpoint(path), requests);
  std::ifstream file(path, std::ios::binary);
  const std::string source = ReadAll(file);
  return kind == "tokenizer" ? AnswerAll(Tokenizer::Load(source), requests)
                             : AnswerAll(ChatTemplate::Parse(source), requests);
}

}  // namespace
}  // namespace hvm::text

int main(int argc, char** argv) {
  namespace text = hvm::text;
  if (argc != 3) return 2;
  std::ios::sync_with_stdio(false);
  const text::Value requests = text::ParseJson(text::ReadAll(std::cin), "the input").value();
  const text::List answers = text::AnswerAll(argv[1], argv[2], requests.items());
  std::cout << text::WriteJson(text::Value::Of(answers), {}, SIZE_MAX)->view() << '\n';
}
