#include <algorithm>
#include <initializer_list>

#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/jinja/expression_parser.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {
namespace {

class Parser : public ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  // Stops at the name of one of the tags `ends`, or at the end of the template if there are none.
  Node Block(std::initializer_list<std::string_view> ends) {
    const Level level(*this);
    std::vector<Node> statements;
    while (Peek().type != Token::kEnd) {
      if (Peek().type == Token::kText) {
        statements.push_back(Output(Literal(Value::String(Trusted(Next().text)))));
      } else if (Accept("{{")) {
        statements.push_back(Output(Tuple()));
        Expect("}}");
      } else {
        Expect("{%");
        if (std::ranges::any_of(ends, [&](std::string_view end) { return At(end); })) break;
        statements.push_back(Statement());
        Expect("%}");
      }
    }
    return Make(Form::kBlock, "", std::move(statements));
  }

 private:
  Node Output(Node value) { return Make(Form::kOutput, "", Nodes(std::move(value))); }
  Node True() { return Literal(Value::Bool(true)); }

  // Ends the opening tag and reads what it encloses.
  Node Body(std::initializer_list<std::string_view> ends) {
    Expect("%}");
    return Block(ends);
  }

  // A body that a loop around it cannot be left from.
  Node ClosedBody(std::string_view end) {
    const bool in_loop = std::exchange(in_loop_, false);
    Node body = Body({end});
    in_loop_ = in_loop;
    Expect(end);
    return body;
  }

  Node Statement() {
    if (Accept("if")) return If();
    if (Accept("for")) return For();
    if (Accept("set")) return Set();
    if (Accept("macro")) return Macro();
    // transformers marks the assistant's text with this, for training.
    if (Accept("generation")) {
      return Output(Make(Form::kCapture, "", Nodes(ClosedBody("endgeneration"))));
    }
    if (in_loop_ && Accept("break")) return Make(Form::kBreak, "", {});
    if (in_loop_ && Accept("continue")) return Make(Form::kContinue, "", {});
    Fail(absl::StrCat("the tag ", Quoted(Peek().text), " is out of place or not supported"));
    return True();
  }

  Node If() {
    std::vector<Node> branches;
    do {
      branches.push_back(Tuple(&Parser::Or));
      branches.push_back(Body({"elif", "else", "endif"}));
    } while (Accept("elif"));
    if (Accept("else")) {
      branches.push_back(True());
      branches.push_back(Body({"endif"}));
    }
    Expect("endif");
    return Make(Form::kIf, "", std::move(branches));
  }

  Node For() {
    std::vector<Node> parts = Nodes(Tuple(&Parser::Primary));
    Expect("in");
    parts.push_back(Tuple(&Parser::Or));
    parts.push_back(Accept("if") ? Expression() : True());
    const bool in_loop = std::exchange(in_loop_, true);
    parts.push_back(Body({"else", "endfor"}));
    in_loop_ = in_loop;
    parts.push_back(Accept("else") ? Body({"endfor"}) : Make(Form::kBlock, "", {}));
    Expect("endfor");
    return Make(Form::kFor, "", std::move(parts));
  }

  Node Set() {
    Node target = Tuple(&Parser::Primary);
    if (Accept(".")) target = Make(Form::kAttribute, Name(), Nodes(std::move(target)));
    Node value = Accept("=") ? Tuple() : Make(Form::kCapture, "", Nodes(ClosedBody("endset")));
    return Make(Form::kSet, "", Nodes(std::move(target), std::move(value)));
  }

  Node Macro() {
    const std::string name = Name();
    std::vector<Node> parts;
    Expect("(");
    while (status().ok() && !Accept(")")) {
      const std::string parameter = Name();
      Node fallback = Accept("=") ? Expression() : Literal(Value::Undefined(parameter));
      parts.push_back(Make(Form::kKeyword, parameter, Nodes(std::move(fallback))));
      if (!At(")")) Expect(",");
    }
    parts.insert(parts.begin(), ClosedBody("endmacro"));
    return Make(Form::kMacro, name, std::move(parts));
  }

  bool in_loop_ = false;
};

}  // namespace

absl::StatusOr<Node> Parse(std::string_view source) {
  HVM_ASSIGN_OR_RETURN(std::vector<Token> tokens, Lex(source));
  Parser parser(std::move(tokens));
  Node root = parser.Block({});
  HVM_RETURN_IF_ERROR(parser.status());
  return root;
}

}  // namespace hvm::text::jinja
