#include "vm/llm/constraint/engine.h"

#include <grammar_functor.h>
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/llm/constraint/character_set.h"
#include "vm/text/unicode.h"

namespace hvm::vm::llm {
namespace {

constexpr size_t kMostCachedGrammars = 256;
constexpr size_t kMostGrammarBytes = 128 << 20;
// XGrammar gives a third of this to the masks of the rules that grammars have in common.
constexpr int64_t kXGrammarBytes = 192 << 20;

// XGrammar warns where it leaves out a part of a grammar, from a place that cannot throw.
thread_local std::string xgrammar_warning;

// XGrammar's errors quote whole expressions, between where they are and what is wrong.
std::string Abridged(std::string_view message) {
  constexpr size_t kKeptAtEachEnd = 200;
  if (message.size() <= 2 * kKeptAtEachEnd) return std::string(message);
  std::string_view tail = message.substr(message.size() - kKeptAtEachEnd);
  while (!tail.empty() && (tail.front() & 0xC0) == 0x80) tail.remove_prefix(1);
  const std::string_view head = message.substr(0, kKeptAtEachEnd);
  return std::string(head.substr(0, text::ValidPrefix(head))) + " ... " + std::string(tail);
}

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
    return Invalid(Abridged(error.what()));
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

// The letters that a rule of one class marks, as kEscapeMarks describes.
std::vector<xgrammar::GrammarBuilder::CharacterClassElement> MarkedEscapes(
    const xgrammar::Grammar& grammar, int32_t body) {
  using enum xgrammar::GrammarBuilder::GrammarExprType;
  auto expression = grammar->GetGrammarExpr(body);
  for (const auto wrapper : {kChoices, kSequence}) {
    if (expression.type != wrapper || expression.size() != 1) return {};
    expression = grammar->GetGrammarExpr(expression[0]);
  }
  if (expression.type != kCharacterClass || expression[0] == 0) return {};
  std::vector<xgrammar::GrammarBuilder::CharacterClassElement> letters;
  for (int i = 1; i + 1 < expression.size(); i += 2) {
    const int32_t letter = expression[i] - static_cast<int32_t>(kEscapeMarks);
    if (letter > 0 && letter < 0x80 && expression[i] == expression[i + 1]) {
      letters.push_back({letter, letter});
    }
  }
  return letters;
}

// XGrammar chooses its quick way of counting by a rule's body, and then follows only the rule's
// automaton. So the automata get the escapes, and the bodies stay classes. `compiled` has no masks
// yet, and is left as it is, since XGrammar's cache shares it.
xgrammar::CompiledGrammar WithCountedEscapes(const xgrammar::CompiledGrammar& compiled) {
  xgrammar::Grammar grammar(
      std::make_shared<xgrammar::Grammar::Impl>(*compiled->grammar.ImplPtr()));
  auto builder = xgrammar::GrammarBuilder::FromMutableGrammar(&grammar);
  std::map<int32_t, int32_t> bodies;
  for (int32_t rule = 0; rule < grammar->NumRules(); ++rule) {
    const int32_t body = grammar->GetRule(rule).body_expr_id;
    const auto letters = MarkedEscapes(grammar, body);
    if (letters.empty()) continue;
    bodies[rule] = body;
    const int32_t bare = grammar->GetGrammarExpr(body)[0];
    const int32_t escape =
        builder.AddSequence({builder.AddByteString("\\"), builder.AddCharacterClass(letters)});
    builder.UpdateRuleBody(rule, builder.AddChoices({bare, escape}));
  }
  if (bodies.empty()) return compiled;
  xgrammar::GrammarFSMBuilder::Apply(&grammar);
  for (const auto& [rule, body] : bodies) builder.UpdateRuleBody(rule, body);
  xgrammar::GrammarFSMHasher::Apply(&grammar);

  auto copy = std::make_shared<xgrammar::CompiledGrammar::Impl>();
  copy->grammar = grammar;
  copy->tokenizer_info = compiled->tokenizer_info;
  copy->enable_dynamic_compilation = compiled->enable_dynamic_compilation;
  copy->rule_level_cache = compiled->rule_level_cache;
  copy->tag_dispatch_rule_id_to_second_slicing_bitset =
      compiled->tag_dispatch_rule_id_to_second_slicing_bitset;
  return xgrammar::CompiledGrammar(copy);
}

}  // namespace

// A grammar that is compiled once, by the first thread that needs it.
class LazyGrammar {
 public:
  LazyGrammar(StructuralTag tag, const xgrammar::TokenizerInfo& vocabulary,
              xgrammar::GrammarCompiler& compiler)
      : tag_(std::move(tag)), vocabulary_(vocabulary), compiler_(compiler) {}

  absl::StatusOr<xgrammar::CompiledGrammar> Get() {
    const std::scoped_lock lock(mutex_);
    if (!is_done_) compiled_ = CallingXGrammar([&] { return Compile(); });
    is_done_ = !absl::IsResourceExhausted(compiled_.status());
    return compiled_;
  }

  // These never wait.
  absl::Status failure() const { return is_done_ ? compiled_.status() : absl::OkStatus(); }
  size_t bytes() const { return is_done_ && compiled_.ok() ? compiled_->MemorySizeBytes() : 0; }
  auto created() const { return created_; }

 private:
  absl::StatusOr<xgrammar::CompiledGrammar> Compile() {
    auto read = xgrammar::Grammar::FromStructuralTag(tag_.json, vocabulary_);
    if (const auto* error = std::get_if<xgrammar::StructuralTagError>(&read)) {
      return std::visit([](const auto& each) { return Invalid(each.what()); }, *error);
    }
    const auto& grammar = std::get<xgrammar::Grammar>(read);
    if (tag_.expressions.empty()) return compiler_.CompileGrammar(grammar);
    return WithCountedEscapes(compiler_.CompileGrammar(HoleFiller(tag_).Apply(grammar)));
  }

  const StructuralTag tag_;
  const xgrammar::TokenizerInfo& vocabulary_;
  xgrammar::GrammarCompiler& compiler_;
  const std::chrono::steady_clock::time_point created_ = std::chrono::steady_clock::now();
  std::mutex mutex_;
  absl::StatusOr<xgrammar::CompiledGrammar> compiled_;
  std::atomic<bool> is_done_ = false;
};

class XGrammarParser final : public GrammarParser {
 public:
  explicit XGrammarParser(std::shared_ptr<LazyGrammar> grammar) : grammar_(std::move(grammar)) {}

  absl::Status Accept(int32_t token) override {
    return CallingXGrammar([&] {
      return matcher_.value().AcceptToken(token)
                 ? absl::OkStatus()
                 : Invalid("the grammar does not take token ", token);
    });
  }

  absl::Status FillMask(std::span<int32_t> mask) override {
    std::optional<xgrammar::CompiledGrammar> compiled;
    if (!matcher_) {
      HVM_ASSIGN_OR_RETURN(compiled, grammar_->Get());
    }
    int64_t words = std::ssize(mask);
    DLTensor tensor = {mask.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words};
    return CallingXGrammar([&] {
      if (compiled) matcher_.emplace(*compiled);
      matcher_.value().FillNextTokenBitmask(&tensor);
      return absl::OkStatus();
    });
  }

  bool is_complete() const override { return matcher_ && matcher_->IsCompleted(); }
  const void* grammar() const override { return grammar_.get(); }

 private:
  const std::shared_ptr<LazyGrammar> grammar_;
  std::optional<xgrammar::GrammarMatcher> matcher_;
};

struct GrammarEngine::Parts {
  using Entry = std::pair<std::string, std::shared_ptr<LazyGrammar>>;

  std::shared_ptr<LazyGrammar> Find(const StructuralTag& tag) {
    std::string key = tag.json;
    for (const Gbnf& gbnf : tag.expressions) absl::StrAppend(&key, "\n", absl::StrJoin(gbnf, "|"));
    const std::scoped_lock lock(mutex);
    if (const auto found = std::ranges::find(cache, key, &Entry::first); found != cache.end()) {
      cache.splice(cache.begin(), cache, found);
    } else {
      Trim();
      cache.emplace_front(std::move(key), std::make_shared<LazyGrammar>(tag, vocabulary, compiler));
    }
    return cache.front().second;
  }

  // A grammar grows as its masks are found, so all are measured again. Its tag is about its key.
  void Trim() {
    size_t bytes = 0;
    size_t count = 0;
    cache.remove_if([&](const Entry& entry) {
      bytes += 2 * entry.first.size() + entry.second->bytes();
      return ++count >= kMostCachedGrammars || bytes > kMostGrammarBytes;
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

absl::StatusOr<GrammarEngine::Opened> GrammarEngine::NewParser(const StructuralTag& tag) {
  const std::shared_ptr<LazyGrammar> grammar = parts_->Find(tag);
  HVM_RETURN_IF_ERROR(grammar->failure());
  return Opened{std::make_unique<XGrammarParser>(grammar), grammar->created()};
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
