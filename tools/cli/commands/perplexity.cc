// bench --perplexity.
#include <algorithm>
#include <cmath>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "schema/base/status.h"
#include "tools/cli/commands/bench.h"
#include "tools/cli/files.h"
#include "tools/cli/reports.h"
#include "tools/cli/session.h"

namespace hvm::cli {
namespace {

constexpr int64_t kWindowTokens = 512;
constexpr size_t kWindowsAtATime = 16;

// Without a byte-order mark, and with Windows's line ends as any others.
absl::StatusOr<std::string> ReadPlainText(const std::string& path) {
  HVM_ASSIGN_OR_RETURN(std::string text, ReadWholeFile(path));
  absl::StrReplaceAll({{"\r\n", "\n"}}, &text);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(path + " holds zero bytes; give a text in UTF-8");
  }
  return text;
}

// Scores all of the window but its first token, which the window before has scored.
Request WindowRequest(std::span<const int32_t> lead, std::span<const int32_t> window) {
  Request request = {.tokens = {lead.begin(), lead.end()},
                     .ignore_end_tokens = true,
                     .answer = {window.begin() + 1, window.end()}};
  request.tokens.push_back(window.front());
  return request;
}

}  // namespace

absl::Status BenchPerplexity(const Model& model, const BenchFlags& flags) {
  const std::string& path = *flags.perplexity;
  HVM_ASSIGN_OR_RETURN(const std::string text, ReadPlainText(path));
  GeneratorOptions options = flags.decoder.generator;
  options.max_sequences = kWindowsAtATime;
  const Generator generator = OpenGenerator(model, options, flags.session);

  // Many models are lost without the token that their tokenizer starts each text with.
  const std::vector<int32_t> tokens = generator.Encode({.text = text});
  const std::vector<int32_t> frame = generator.Encode({.text = ""});
  const std::span lead(tokens.begin(), std::ranges::mismatch(tokens, frame).in1);
  const std::span body = std::span(tokens).subspan(lead.size());
  const int64_t length =
      std::min(kWindowTokens, generator.stats().context_length) - std::ssize(lead);
  if (body.size() < 2 || length < 2) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s has %d tokens, which leaves none to predict", path, body.size()));
  }

  Perplexity result = {.device = model.device()};
  double surprise = 0;
  std::deque<Generation> windows;
  for (int64_t start = 0; start + 1 < std::ssize(body) || !windows.empty();) {
    if (start + 1 < std::ssize(body) && windows.size() < kWindowsAtATime) {
      const std::span window = body.subspan(start, std::min(length, std::ssize(body) - start));
      windows.push_back(generator.Submit(WindowRequest(lead, window)));
      start += length - 1;
      continue;
    }
    for (; const std::optional<Token> token = windows.front().Next(); ++result.tokens) {
      surprise -= token->log_probability;
    }
    windows.pop_front();
  }
  result.perplexity = std::exp(surprise / static_cast<double>(result.tokens));

  if (flags.json) {
    absl::PrintF("%s\n", ToJson(result));
  } else {
    absl::PrintF("perplexity %.4f (%d tokens on %s)\n", result.perplexity, result.tokens,
                 result.device);
  }
  return absl::OkStatus();
}

}  // namespace hvm::cli
