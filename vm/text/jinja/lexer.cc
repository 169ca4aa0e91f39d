#include "vm/text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "schema/base/status.h"
#include "vm/errors.h"
#include "vm/text/unicode.h"

namespace hvm::text::jinja {
namespace {

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  absl::StatusOr<std::vector<Token>> Run() {
    for (LexText(); !rest_.empty(); LexText()) {
      const int line = line_;
      const std::string_view opener = Take(2);
      if (!Accept("-")) Accept("+");
      const absl::Status status = opener == "{#" ? SkipComment() : LexTag(opener);
      if (!status.ok()) return vm::Prefixed(absl::StrCat("line ", line), status);
    }
    Add(Token::kEnd, "");
    return std::move(tokens_);
  }

 private:
  std::string_view Take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    line_ += std::count(taken.begin(), taken.end(), '\n');
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool Accept(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    Take(text.size());
    return true;
  }

  void Add(Token::Type type, std::string_view text) {
    tokens_.push_back({type, std::string(text), line_});
  }

  void SkipSpace() { Take(rest_.size() - StripLeft(rest_, IsPythonSpace).size()); }

  void LexText() {
    size_t end = rest_.find('{');
    while (end != rest_.npos && rest_.substr(end + 1, 1).find_first_of("{%#") != 0) {
      end = rest_.find('{', end + 1);
    }
    const bool starts_line = rest_.data() == source_.data() || rest_.data()[-1] == '\n';
    std::string_view text = Take(end);
    const std::string_view sign = rest_.size() > 2 ? rest_.substr(2, 1) : "";
    if (sign == "-") {
      text = StripRight(text, IsPythonSpace);
    } else if (!rest_.empty() && sign != "+" && rest_[1] != '{') {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && StripLeft(text.substr(line), IsPythonSpace).empty()) {
        text = text.substr(0, line);
      }
    }
    if (!text.empty()) Add(Token::kText, text);
  }

  // Takes the end of a tag, if it is next, with the space that it strips.
  bool AcceptCloser(const std::string& closer) {
    if (Accept('-' + closer)) {
      SkipSpace();
      return true;
    }
    if (closer == "}}") return Accept(closer);
    if (Accept('+' + closer)) return true;
    if (!Accept(closer)) return false;
    Accept("\n");
    return true;
  }

  absl::Status SkipComment() {
    const size_t end = rest_.find("#}");
    if (end == rest_.npos) return vm::Invalid("this comment has no '#}'");
    Take(end > 0 ? end - 1 : 0);
    while (!AcceptCloser("#}")) Take(1);
    return absl::OkStatus();
  }

  absl::Status LexTag(std::string_view opener) {
    const std::string closer = opener == "{{" ? "}}" : "%}";
    Add(Token::kSymbol, opener);
    int open_braces = 0;
    for (SkipSpace(); open_braces > 0 || !AcceptCloser(closer); SkipSpace()) {
      if (rest_.empty()) return vm::Invalid("this tag has no '", closer, "'");
      open_braces += (rest_[0] == '{') - (rest_[0] == '}');
      HVM_RETURN_IF_ERROR(LexToken());
    }
    Add(Token::kSymbol, closer);
    return absl::OkStatus();
  }

  absl::Status LexToken() {
    if (rest_[0] == '"' || rest_[0] == '\'') return LexString();
    if (absl::ascii_isdigit(rest_[0])) {
      Add(Token::kNumber, Replace(Take(NumberLength()), "_", ""));
    } else if (absl::ascii_isalpha(rest_[0]) || rest_[0] == '_') {
      size_t length = 1;
      while (absl::ascii_isalnum(At(length)) || At(length) == '_') ++length;
      Add(Token::kName, Take(length));
    } else if (rest_.starts_with("//") || rest_.starts_with("**") ||
               (At(1) == '=' && std::string_view("=!<>").find(rest_[0]) != rest_.npos)) {
      Add(Token::kSymbol, Take(2));
    } else {
      Add(Token::kSymbol, Take(FirstCharacter(rest_).size()));
    }
    return absl::OkStatus();
  }

  char At(size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }

  size_t NumberLength() const {
    const auto after_digits = [&](size_t at) {
      while (absl::ascii_isdigit(At(at)) || At(at) == '_') ++at;
      return at;
    };
    size_t length = after_digits(0);
    if (tokens_.back().text == ".") return length;  // rows.0.1 is two subscripts.
    if (At(length) == '.' && absl::ascii_isdigit(At(length + 1))) length = after_digits(length + 1);
    if (absl::ascii_tolower(At(length)) != 'e') return length;
    const size_t exponent = length + (At(length + 1) == '-' || At(length + 1) == '+' ? 2 : 1);
    return absl::ascii_isdigit(At(exponent)) ? after_digits(exponent) : length;
  }

  absl::Status LexString() {
    const std::string_view quote = Take(1);
    std::string text;
    while (!Accept(quote)) {
      if (rest_.empty()) return vm::Invalid("a string has no closing quote");
      if (Accept("\\")) {
        HVM_RETURN_IF_ERROR(LexEscape(text));
      } else {
        text += Take(1);
      }
    }
    Add(Token::kString, text);
    return absl::OkStatus();
  }

  // As in Python, a backslash that starts no escape stands for itself.
  absl::Status LexEscape(std::string& text) {
    constexpr std::string_view kEscapes = "\\'\"abfnrtv";
    constexpr std::string_view kEscaped = "\\'\"\a\b\f\n\r\t\v";
    uint32_t code = 0;
    if (const size_t escape = kEscapes.find(At(0)); escape != kEscapes.npos) {
      Take(1);
      text += kEscaped[escape];
    } else if (const size_t form = std::string_view("xuU").find(At(0)); form != rest_.npos) {
      const size_t length = 2 << form;
      const std::string_view digits = Take(1 + length).substr(1);
      const size_t read =
          std::from_chars(digits.begin(), digits.end(), code, 16).ptr - digits.begin();
      if (read != length || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
        return vm::Invalid(Quoted(digits), " is not the number of a character");
      }
      text += ToUtf8(code);
    } else if (At(0) >= '0' && At(0) <= '7') {
      const std::string_view digits = rest_.substr(0, 3);
      Take(std::from_chars(digits.begin(), digits.end(), code, 8).ptr - digits.begin());
      text += ToUtf8(code);
    } else if (!Accept("\n")) {
      text += '\\';
    }
    return absl::OkStatus();
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  std::vector<Token> tokens_;
};

}  // namespace

absl::StatusOr<std::vector<Token>> Lex(std::string_view source) {
  if (const size_t valid = ValidPrefix(source); valid < source.size()) {
    return vm::Invalid("byte ", valid, " is not UTF-8");
  }
  if (source.starts_with("\uFEFF")) source.remove_prefix(FirstCharacter(source).size());
  std::string text = Replace(Replace(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return Lexer(text).Run();
}

}  // namespace hvm::text::jinja
