#include "vm/text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {

ExpressionParser::Level::Level(ExpressionParser& parser) : parser_(parser) {
  if (++parser.depth_ > kMaxNesting) parser.FailNesting();
}

const Token& ExpressionParser::Peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::Next() {
  const Token& token = Peek();
  ++next_;
  return token;
}

bool ExpressionParser::At(std::string_view word, size_t ahead) const {
  const Token& token = Peek(ahead);
  return (token.type == Token::kName || token.type == Token::kSymbol) && token.text == word;
}

bool ExpressionParser::Accept(std::string_view word) {
  if (!At(word)) return false;
  ++next_;
  return true;
}

void ExpressionParser::Expect(std::string_view word) {
  if (!Accept(word)) FailExpecting(Quoted(word));
}

std::string ExpressionParser::Name() {
  if (Peek().type != Token::kName) FailExpecting("a name");
  return Next().text;
}

void ExpressionParser::Fail(const std::string& message) {
  status_.Update(vm::Invalid("line ", Peek().line, ": ", message));
  next_ = tokens_.size();
}

void ExpressionParser::FailNesting() {
  Fail(absl::StrCat("this is nested too deeply: the limit is ", kMaxNesting, " levels"));
}

void ExpressionParser::FailExpecting(const std::string& what) {
  const std::string found = Peek().type == Token::kEnd ? "the end" : Quoted(Peek().text);
  Fail(absl::StrCat("expected ", what, ", found ", found));
}

Node ExpressionParser::Literal(Value value) {
  Node node = Make(Form::kLiteral, "", {});
  node.literal = std::move(value);
  return node;
}

Node ExpressionParser::Make(Form form, std::string name, std::vector<Node> children) {
  int height = 1;
  for (const Node& child : children) height = std::max(height, child.height + 1);
  if (height > kMaxNesting) FailNesting();
  const int line = children.empty() ? Peek().line : children.front().line;
  return {form, line, height, std::move(name), {}, std::move(children)};
}

Node ExpressionParser::Tuple(Node (ExpressionParser::*item)()) {
  std::vector<Node> items = Nodes((this->*item)());
  if (!At(",")) return std::move(items.front());
  while (Accept(",") && !At(")") && !At("%}") && !At("}}")) items.push_back((this->*item)());
  return Make(Form::kList, "tuple", std::move(items));
}

Node ExpressionParser::Expression() {
  const Level level(*this);
  Node value = Or();
  while (Accept("if")) {
    Node condition = Or();
    Node otherwise = Accept("else") ? Expression() : Literal({});
    value = Make(Form::kConditional, "",
                 Nodes(std::move(condition), std::move(value), std::move(otherwise)));
  }
  return value;
}

Node ExpressionParser::Or() {
  Node left = And();
  while (Accept("or")) left = Make(Form::kOr, "", Nodes(std::move(left), And()));
  return left;
}

Node ExpressionParser::And() {
  Node left = Not();
  while (Accept("and")) left = Make(Form::kAnd, "", Nodes(std::move(left), Not()));
  return left;
}

Node ExpressionParser::Not() {
  if (!Accept("not")) return Comparison();
  const Level level(*this);
  return Make(Form::kNot, "", Nodes(Not()));
}

Node ExpressionParser::Comparison() {
  const auto at_comparison = [&] {
    constexpr std::array kSymbols = {"==", "!=", "<", "<=", ">", ">=", "in"};
    return std::ranges::any_of(kSymbols, [&](const char* symbol) { return At(symbol); }) ||
           (At("not") && At("in", 1));
  };
  Node left = Arithmetic(0);
  if (!at_comparison()) return left;
  std::vector<Node> operands = Nodes(std::move(left));
  while (at_comparison()) {
    std::string symbol = Accept("not") ? "not " : "";
    symbol += Next().text;
    operands.push_back(Make(Form::kKeyword, std::move(symbol), Nodes(Arithmetic(0))));
  }
  return Make(Form::kComparison, "", std::move(operands));
}

Node ExpressionParser::Arithmetic(size_t precedence) {
  static constexpr std::array<std::array<std::string_view, 4>, 4> kLevels = {
      {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};
  if (precedence == kLevels.size()) return Filters(Unary());
  Node left = Arithmetic(precedence + 1);
  while (std::ranges::any_of(kLevels[precedence], [&](auto symbol) { return At(symbol); })) {
    const std::string& symbol = Next().text;
    left = Make(Form::kOperator, symbol, Nodes(std::move(left), Arithmetic(precedence + 1)));
  }
  return left;
}

Node ExpressionParser::Unary() {
  if (!At("-") && !At("+")) return Postfix(Primary());
  const Level level(*this);
  const std::string& sign = Next().text;
  return Make(Form::kOperator, sign, Nodes(Literal(Value::Integer(0)), Unary()));
}

Node ExpressionParser::Primary() {
  if (Peek().type == Token::kNumber) return Number();
  if (Peek().type == Token::kString) {
    std::string text;
    while (Peek().type == Token::kString) text += Next().text;
    return Literal(Value::String(Trusted(text)));
  }
  if (Accept("true") || Accept("True")) return Literal(Value::Bool(true));
  if (Accept("false") || Accept("False")) return Literal(Value::Bool(false));
  if (Accept("none") || Accept("None")) return Literal(Value::None());
  if (Peek().type == Token::kName) return Make(Form::kName, Name(), {});
  if (Accept("(")) {
    Node inner = At(")") ? Make(Form::kList, "tuple", {}) : Tuple();
    Expect(")");
    return inner;
  }
  const bool is_dict = Accept("{");
  if (!is_dict && !Accept("[")) FailExpecting("an expression");
  const std::string_view closer = is_dict ? "}" : "]";
  std::vector<Node> items;
  while (status_.ok() && !Accept(closer)) {
    items.push_back(Expression());
    if (is_dict) {
      Expect(":");
      items.push_back(Expression());
    }
    if (!At(closer)) Expect(",");
  }
  return Make(is_dict ? Form::kDict : Form::kList, "", std::move(items));
}

Node ExpressionParser::Number() {
  const std::string_view text = Peek().text;
  const bool integral = text.find_first_of(".eE") == text.npos;
  int64_t integer = 0;
  double number = 0;
  const std::errc error = integral ? std::from_chars(text.begin(), text.end(), integer).ec
                                   : std::from_chars(text.begin(), text.end(), number).ec;
  if (error != std::errc()) Fail(Quoted(text) + " is too large");
  Next();
  return Literal(integral ? Value::Integer(integer) : Value::Float(number));
}

Node ExpressionParser::Postfix(Node object) {
  while (true) {
    if (At("(")) {
      object = Make(Form::kCall, "", Arguments(std::move(object)));
    } else if (Accept("[")) {
      object = Subscript(std::move(object));
      Expect("]");
    } else if (!Accept(".")) {
      return object;
    } else if (Peek().type == Token::kNumber) {
      object = Make(Form::kItem, "", Nodes(std::move(object), Number()));
    } else {
      object = Make(Form::kAttribute, Name(), Nodes(std::move(object)));
    }
  }
}

Node ExpressionParser::Subscript(Node object) {
  const auto bound = [&] { return At(":") || At("]") ? Literal(Value::None()) : Expression(); };
  std::vector<Node> parts = Nodes(std::move(object), At(":") ? bound() : Expression());
  if (!Accept(":")) return Make(Form::kItem, "", std::move(parts));
  parts.push_back(bound());
  Accept(":");
  parts.push_back(bound());
  return Make(Form::kSlice, "", std::move(parts));
}

Node ExpressionParser::Filters(Node subject) {
  while (At("|") || At("is")) {
    if (Next().text == "is") {
      subject = Test(std::move(subject));
    } else {
      const std::string name = Name();
      subject = Make(Form::kFilter, name, Arguments(std::move(subject)));
    }
  }
  return subject;
}

Node ExpressionParser::Test(Node subject) {
  const bool negated = Accept("not");
  const std::string name = Name();
  const bool at_word = Peek().type != Token::kSymbol && Peek().type != Token::kEnd;
  const bool bare_argument =
      (at_word || At("[") || At("{")) && !At("else") && !At("or") && !At("and");
  std::vector<Node> arguments = Arguments(std::move(subject));
  if (bare_argument) arguments.push_back(Postfix(Primary()));
  Node test = Make(Form::kTest, name, std::move(arguments));
  if (negated) test = Make(Form::kNot, "", Nodes(std::move(test)));
  return test;
}

// `first`, and the arguments in parentheses if there are any.
std::vector<Node> ExpressionParser::Arguments(Node first) {
  std::vector<Node> arguments = Nodes(std::move(first));
  if (!Accept("(")) return arguments;
  while (status_.ok() && !Accept(")")) {
    if (Accept("**")) {
      arguments.push_back(Make(Form::kKeyword, "", Nodes(Expression())));
    } else if (At("=", 1)) {
      const std::string name = Name();
      Expect("=");
      arguments.push_back(Make(Form::kKeyword, name, Nodes(Expression())));
    } else {
      arguments.push_back(Expression());
    }
    if (!At(")")) Expect(",");
  }
  return arguments;
}

}  // namespace hvm::text::jinja
