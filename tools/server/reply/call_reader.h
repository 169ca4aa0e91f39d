// Reads one call of a tool, as it streams.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/server/reply/literal_reader.h"
#include "tools/server/reply/part.h"
#include "tools/server/reply/rules.h"
#include "tools/server/reply/tagged_reader.h"

namespace hvm::server {

// It gives no part until it has seen an offered tool's name, and the start of the arguments.
class CallReader {
 public:
  // Begins after the opener or the separator. `rules` must outlive it.
  explicit CallReader(const ReplyRules& rules);
  // For a tool with a grammar. Begins after the first half of its frame.
  CallReader(const ReplyRules& rules, const Tool& tool);

  // kYes means that the call is whole, and kNo that it is malformed.
  Match Read(Scanner& in, bool is_last, std::vector<Part>& parts);
  bool has_begun() const { return has_begun_; }
  bool has_arguments() const { return has_arguments_; }  // All of them.

 private:
  enum class Stage : uint8_t {
    kName,
    kArguments,
    kAfterArguments,
    kEnvelope,
    kEnvelopedArguments,
    kAfterEnvelopedArguments,
    kBareInput,
    kDone
  };

  // These add to `arguments_`, and give kYes if there is more to do.
  Match Step(Scanner& in, bool is_last);
  Match TakeName(Scanner& in);
  Match TakeArguments(Scanner& in);
  Match TakeEnvelope(Scanner& in);
  Match TakeBareInput(Scanner& in, bool is_last);
  // Sets the tool if `envelope` names one, and returns its arguments.
  std::optional<std::string> Open(const std::string& envelope);
  Match GoTo(Stage stage, Match match = Match::kYes);

  const ReplyRules& rules_;
  const ToolFormat& format_;
  Stage stage_;
  const Tool* tool_ = nullptr;
  LiteralReader literal_;
  std::optional<TaggedReader> tagged_;
  std::string envelope_;     // As JSON, so far.
  std::string arguments_;    // What has not been given.
  bool has_looked_ = false;  // For the tool's name, in an envelope that was not whole.
  bool has_begun_ = false;
  bool has_arguments_ = false;
};

}  // namespace hvm::server
