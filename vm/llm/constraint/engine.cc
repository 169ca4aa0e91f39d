#include "vm/llm/constraint/engine.h"

#include <grammar_functor.h>
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/llm/constraint/character_set.h"

namespace hvm::vm::llm {
namespace {

constexpr size_t kMostCachedGrammars = 256;
constexpr size_t kMostGrammarBytes = 128 << 20;
// XGrammar gives a third of this to the masks of the rules that grammars have in common.
constexpr int64_t kXGrammarBytes = 192 << 20;

// XGrammar warns where it leaves out a part of a grammar, from a place that cannot throw.
thread_local std::string xgrammar_warning;

template <typename Call>
auto CallingXGrammar(const Call& call) -> decltype(call()) {
  try {
    xgrammar_warning.clear();
    auto result = call();
    if (xgrammar_warning.empty()) return result;
    return Invalid("XGrammar would not follow all of it: ", xgrammar_warning);
  } catch (const std::bad_alloc&) {
    return OutOfMemory("out of host memory");
  } catch (const std::exception& error) {
    return Invalid(error.what());
  }
}

// Puts each expression in the place of its constant. What stands round the constant goes into the
// same rule, where XGrammar can see that a quote ends a counted repeat.
class HoleFiller final : public xgrammar::GrammarMutator {
 public:
  explicit HoleFiller(const StructuralTag& tag) : tag_(tag) {}

 private:
  int32_t VisitByteString(const GrammarExpr& expression) override {
    const std::string bytes(expression.begin(), expression.end());
    const std::vector<std::string> pieces = absl::StrSplit(bytes, tag_.marker);
    if (pieces.size() != 3) return VisitElement(expression);
    const auto [rule, is_new] = rules_.try_emplace(bytes);
    if (is_new) {
      std::string gbnf;
      for (const std::string& alternative : tag_.expressions.at(std::stoul(pieces[1]))) {
        absl::StrAppend(&gbnf, gbnf.empty() ? "root ::= " : " | ", GbnfLiteral(pieces[0]),
                        alternative, " ", GbnfLiteral(pieces[2]));
      }
      rule->second = xgrammar::SubGrammarAdder::Apply(builder_, xgrammar::Grammar::FromEBNF(gbnf));
    }
    return builder_->AddRuleRef(rule->second);
  }

  const StructuralTag& tag_;
  std::map<std::string, int32_t> rules_;
};

class XGrammarParser final : public GrammarParser {
 public:
  explicit XGrammarParser(const xgrammar::CompiledGrammar& grammar) : matcher_(grammar) {}

  absl::Status Accept(int32_t token) override {
    return CallingXGrammar([&] {
      return matcher_.AcceptToken(token) ? absl::OkStatus()
                                         : Invalid("the grammar does not take token ", token);
    });
  }

  absl::Status FillMask(std::span<int32_t> mask) override {
    int64_t words = std::ssize(mask);
    DLTensor tensor = {mask.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words};
    return CallingXGrammar([&] {
      matcher_.FillNextTokenBitmask(&tensor);
      return absl::OkStatus();
    });
  }

  bool is_complete() const override { return matcher_.IsCompleted(); }

 private:
  xgrammar::GrammarMatcher matcher_;
};

}  // namespace

struct GrammarEngine::Parts {
  using Entry = std::pair<std::string, xgrammar::CompiledGrammar>;

  xgrammar::CompiledGrammar Compile(const StructuralTag& tag) {
    auto read = xgrammar::Grammar::FromStructuralTag(tag.json, vocabulary);
    if (const auto* error = std::get_if<xgrammar::StructuralTagError>(&read)) {
      std::visit([](const auto& each) { throw std::runtime_error(each.what()); }, *error);
    }
    const auto& grammar = std::get<xgrammar::Grammar>(read);
    return compiler.CompileGrammar(tag.expressions.empty() ? grammar
                                                           : HoleFiller(tag).Apply(grammar));
  }

  std::optional<xgrammar::CompiledGrammar> Find(const std::string& key) {
    const std::scoped_lock lock(mutex);
    const auto found = std::ranges::find(cache, key, &Entry::first);
    if (found == cache.end()) return std::nullopt;
    cache.splice(cache.begin(), cache, found);
    return found->second;
  }

  // A grammar grows as its masks are found, so all are measured again.
  void Keep(const std::string& key, const xgrammar::CompiledGrammar& grammar) {
    const std::scoped_lock lock(mutex);
    if (std::ranges::count(cache, key, &Entry::first) == 0) cache.emplace_front(key, grammar);
    size_t bytes = 0;
    size_t count = 0;
    cache.remove_if([&](const Entry& entry) {
      bytes += entry.first.size() + entry.second.MemorySizeBytes();
      return ++count > kMostCachedGrammars || bytes > kMostGrammarBytes;
    });
  }

  xgrammar::TokenizerInfo vocabulary;
  // Finding every mask beforehand would take seconds, and could not be cancelled.
  xgrammar::GrammarCompiler compiler{vocabulary, /*max_threads=*/1, /*cache_enabled=*/true,
                                     kXGrammarBytes, /*enable_dynamic_compilation=*/true};
  std::mutex mutex;
  std::list<Entry> cache;  // The most recently used first.
};

// It is told of no end token, since those differ from request to request.
GrammarEngine::GrammarEngine(const std::vector<std::string>& tokens)
    : parts_(new Parts{{tokens, xgrammar::VocabType::RAW, std::nullopt, std::vector<int32_t>()}}) {}

GrammarEngine::~GrammarEngine() = default;

absl::StatusOr<std::unique_ptr<GrammarParser>> GrammarEngine::NewParser(const StructuralTag& tag) {
  using Parser = absl::StatusOr<std::unique_ptr<GrammarParser>>;
  std::string key = tag.json;
  for (const Gbnf& gbnf : tag.expressions) absl::StrAppend(&key, "\n", absl::StrJoin(gbnf, "|"));
  return CallingXGrammar([&]() -> Parser {
    std::optional<xgrammar::CompiledGrammar> grammar = parts_->Find(key);
    if (!grammar) {
      grammar = parts_->Compile(tag);
      if (xgrammar_warning.empty()) parts_->Keep(key, *grammar);
    }
    return std::make_unique<XGrammarParser>(*grammar);
  });
}

}  // namespace hvm::vm::llm

void xgrammar::LogFatalImpl(const std::string& /*file*/, int /*lineno*/,
                            const std::string& message) {
  // A failed check begins with its source code.
  constexpr std::string_view kEndOfCheck = " is false: ";
  const size_t check = message.starts_with("Check failed") ? message.find(kEndOfCheck) : 0;
  const bool has_check = check != 0 && check != std::string::npos;
  throw std::runtime_error(has_check ? message.substr(check + kEndOfCheck.size()) : message);
}

void xgrammar::LogMessageImpl(const std::string& /*file*/, int /*lineno*/, int /*level*/,
                              const std::string& message) {
  if (hvm::vm::llm::xgrammar_warning.empty()) hvm::vm::llm::xgrammar_warning = message;
}
