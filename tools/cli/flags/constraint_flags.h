// The flags of `run` and `bench` that constrain an answer.
#pragma once

#include <CLI/CLI.hpp>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "hvm/hvm.hpp"
#include "tools/cli/flags/text_file.h"

namespace hvm::cli {

inline void AddConstraints(CLI::App& command, std::optional<Constraint>& constraint) {
  const auto add_text = [&](const char* flag, const char* value, const char* help, auto make) {
    const auto store = [&constraint, make](const std::string& text) { constraint = make(text); };
    return command.add_option_function<std::string>(flag, store, help)->option_text(value);
  };
  const std::array options = {
      command.add_flag_callback(
          "--json-object", [&constraint] { constraint = Constraint::Json(); },
          "Answer with a JSON object"),
      add_text("--json-schema", "FILE|JSON", "Answer with JSON that fits this schema",
               [](const std::string& given) {
                 const bool is_json = given.find_first_not_of(" \t\r\n") == given.find('{');
                 return Constraint::JsonSchema(is_json ? given
                                                       : ReadFlagFile("--json-schema", given));
               }),
      add_text("--regex", "PATTERN", "Answer with a match of this regular expression",
               Constraint::Regex),
      add_text("--grammar", "FILE", "Answer in this grammar, in GBNF or Lark",
               [](const std::string& path) {
                 return Constraint::Grammar(ReadFlagFile("--grammar", path));
               }),
      // Not bound to a list, or CLI11 would split a choice that is in brackets.
      command.add_option("--choice")
          ->description("Answer with one of these; may be repeated")
          ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
          ->each([&constraint](const std::string& choice) {
            if (!constraint) constraint = Constraint::Choices({});
            constraint->choices.push_back(choice);
          })
          ->option_text("TEXT")};
  for (CLI::Option* option : options) {
    if (CLI::Option* ignores = command.get_option_no_throw("--ignore-end"))
      option->excludes(ignores);
    for (CLI::Option* other : options) {
      if (other != option) option->excludes(other);
    }
  }
}

}  // namespace hvm::cli
