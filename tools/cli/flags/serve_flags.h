// The flags of `serve`. They are a header so that CLI11 is compiled once for each program.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tools/cli/flags/at_least.h"
#include "tools/cli/flags/model_source.h"
#include "tools/cli/flags/text_file.h"
#include "tools/server/options.h"

namespace hvm::cli {

// 0 if `text` is no size.
inline int64_t ParseSize(std::string text) {
  try {
    return CLI::AsSizeValue(/*kb_is_1000=*/true)(text).empty() ? std::stoll(text) : 0;
  } catch (const std::exception&) {
    return 0;
  }
}

// Takes BYTES, for every model, and NAME=BYTES.
inline void AddBudget(CLI::App& command, const std::string& flag, server::Budgets& budgets,
                      const std::string& help) {
  const auto store = [flag, &budgets](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const size_t start = text.rfind('=') + 1;
      const int64_t bytes = ParseSize(text.substr(start));
      if (bytes < 1) {
        throw CLI::ValidationError(flag, "found '" + text + "'; expected 2GB, or NAME=512MiB");
      }
      budgets[text.substr(0, start == 0 ? 0 : start - 1)] = bytes;
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, store, help)
      ->allow_extra_args(false)
      ->option_text("[NAME=]BYTES");
}

// One key on each line. CLI11 would take an empty variable for one that is not set.
inline std::vector<std::string> KeysFromEnvironment() {
  const char* lines = std::getenv("HVM_API_KEY");
  if (lines == nullptr) return {};
  std::vector<std::string> keys = absl::StrSplit(lines, '\n', absl::SkipWhitespace());
  if (keys.empty()) {
    throw CLI::ValidationError("HVM_API_KEY", "the key is empty; give one, or unset the variable");
  }
  return keys;
}

inline void AddAccessFlags(CLI::App& command, server::AccessOptions& access) {
  const auto add_list = [&](const char* flag, const char* noun, std::vector<std::string>& list,
                            const char* help) {
    const auto check = [noun](const std::string& text) {
      return absl::StripAsciiWhitespace(text).empty() ? absl::StrCat(noun, " is empty") : "";
    };
    // Not bound to the list, or CLI11 would split a value in brackets, such as an IPv6 address.
    return command.add_option(flag)
        ->description(help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->check(check)
        ->each([&list](const std::string& text) { list.push_back(text); })
        ->option_text(noun);
  };
  add_list("--api-key", "KEY", access.keys,
           "A key that clients may send; may be repeated; default: the lines of $HVM_API_KEY");
  add_list("--allow-host", "NAME", access.hosts, "A name that the server goes by; may be repeated");
  add_list("--allow-origin", "ORIGIN", access.origins,
           "A site whose pages may use the server, with CORS; may be repeated")
      ->check([](const std::string& origin) {
        const bool is_origin = origin == "*" || absl::StrContains(origin, "://");
        return is_origin ? "" : "found '" + origin + "'; expected https://example.com, or *";
      });
}

// Takes MODEL and NAME=MODEL. An .hvm file is named after its stem, and a source as it is typed.
inline server::ModelFile NamedModel(const std::string& text) {
  const size_t equals = text.find('=');
  if (std::error_code error; equals == std::string::npos || std::filesystem::exists(text, error)) {
    return {IsCompiled(text) ? std::filesystem::path(text).stem().string() : text, text};
  }
  if (equals == 0 || equals + 1 == text.size()) {
    throw CLI::ValidationError("models", "found '" + text + "'; expected MODEL or NAME=MODEL");
  }
  return {text.substr(0, equals), text.substr(equals + 1)};
}

// Takes FILE, for every decoder, and NAME=FILE.
inline void AddChatTemplates(CLI::App& command, server::ByModel<std::string>& templates) {
  const auto store = [&templates](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      std::error_code error;
      const size_t start = std::filesystem::exists(text, error) ? 0 : text.find('=') + 1;
      templates[text.substr(0, start == 0 ? 0 : start - 1)] =
          ReadFlagFile("--chat-template", text.substr(start));
    }
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--chat-template", store, "A Jinja template in place of a model's own; may be repeated")
      ->allow_extra_args(false)
      ->option_text("[NAME=]FILE");
}

inline void AddServeFlags(CLI::App& command, server::Options& options) {
  const auto add_count = [&](const char* flag, auto& value, const char* help) {
    return command.add_option(flag, value, help)->check(AtLeast(1));
  };
  server::HttpOptions& http = options.http;
  const auto add_models = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) options.models.push_back(NamedModel(text));
  };
  command
      .add_option_function<std::vector<std::string>>(
          "models", add_models,
          ".hvm files, or hub names, folders, .onnx or .gguf to compile; NAME=MODEL renames one")
      ->required();
  command.add_option("--host", http.host, "The address to listen on")->capture_default_str();
  command.add_option("--port", http.port, "0 takes a free one")
      ->check(CLI::Range(0, 65535))
      ->capture_default_str();
  AddAccessFlags(command, options.access);
  add_count("--max-queue", options.max_queue, "Unanswered requests for each model; more get 429")
      ->capture_default_str();
  add_count("--max-body", http.max_body_bytes, "A request's size; default: 64MiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->option_text("BYTES");
  add_count("--max-answer", http.max_answer_bytes, "What is held of one answer; default: 256MiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
      ->option_text("BYTES");
  command.add_option("--timeout", http.timeout_seconds, "Seconds to wait for a slow client")
      ->check(AtLeast(0) & CLI::Range(0.1, 1e6).description(""))
      ->capture_default_str();
  command.add_option("--drain", http.drain_seconds, "Seconds to finish requests after SIGTERM")
      ->check(AtLeast(0))
      ->capture_default_str();
  command.add_option("--device", options.device, "cpu, cuda, cuda:N or auto; default: as compiled");
  add_count("--threads", options.threads, "CPU threads in a run; default: one for each core");
  command.add_flag("--no-graphs", options.no_graphs, "Launch kernels singly, with no CUDA graph");

  command.option_defaults()->group("For decoders");
  AddBudget(command, "--kv-cache", options.kv_cache, "The KV cache's budget; may be repeated");
  add_count("--max-sequences", options.max_sequences, "The most requests in a step");
  add_count("--step-tokens", options.step_tokens, "Read prompts in such chunks");
  command.add_flag("--no-prefix-reuse", options.no_prefix_reuse, "Share no pages between requests");
  AddChatTemplates(command, options.chat_templates);

  command.option_defaults()->group("For tensors and encoders");
  AddBudget(command, "--working-memory", options.working_memory, "Its budget; may be repeated");
  command
      .add_option("--executors", options.executors, "Runs at a time; default: 2, or 1 on the CPU")
      ->check(CLI::Range(1, 256));
}

// Once the command is parsed.
inline void SettleServe(server::Options& options) {
  std::vector<std::string>& keys = options.access.keys;
  if (keys.empty()) keys = KeysFromEnvironment();
  // A header cannot carry white space at its ends.
  for (std::string& key : keys) absl::StripAsciiWhitespace(&key);
  for (const server::ModelFile& model : options.models) {
    if (std::ranges::count(options.models, model.name, &server::ModelFile::name) == 1) continue;
    throw std::runtime_error("two models would be named '" + model.name +
                             "'; rename one, as in other=" + model.path);
  }
}

}  // namespace hvm::cli
