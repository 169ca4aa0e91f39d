#include "tools/cli/chat/line_editor.h"

#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <string_view>

#include "absl/strings/ascii.h"

namespace hvm::cli {
namespace {

constexpr int kRememberedMessages = 1000;

// In bracketed paste mode, the terminal puts these round whatever is pasted.
constexpr const char* kPasteStart = "\x1b[200~";
constexpr std::wstring_view kPasteEnd = L"\x1b[201~";

void BracketPastes(bool brackets) {
  const char* kind = std::getenv("TERM");
  if (isatty(STDERR_FILENO) == 0 || (kind != nullptr && std::string_view(kind) == "dumb")) return;
  std::fputs(brackets ? "\x1b[?2004h" : "\x1b[?2004l", stderr);
}

// Nothing in a paste is taken for a key.
unsigned char InsertPaste(EditLine* editor, wint_t /*key*/) {
  std::wstring pasted;
  for (wchar_t next = 0; !pasted.ends_with(kPasteEnd); pasted += next) {
    if (el_wgetc(editor, &next) != 1) return CC_EOF;
  }
  pasted.resize(pasted.size() - kPasteEnd.size());
  std::wstring text;
  for (size_t i = 0; i < pasted.size(); ++i) {
    const bool ends_line = pasted[i] == L'\r' || pasted[i] == L'\n';
    if (pasted[i] != 0) text += ends_line ? L'\n' : pasted[i];
    // The terminal's driver may have swapped the two.
    if (pasted.compare(i, 2, L"\r\n") == 0 || pasted.compare(i, 2, L"\n\r") == 0) ++i;
  }
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

unsigned char InsertLineFeed(EditLine* editor, wint_t /*key*/) {
  el_winsertstr(editor, L"\n");
  return CC_REFRESH;
}

// Empties the message, and presses Enter.
unsigned char DropMessage(EditLine* editor, wint_t /*key*/) {
  const LineInfoW* line = el_wline(editor);
  const auto length = static_cast<int>(line->lastchar - line->buffer);
  el_cursor(editor, length);
  el_deletestr(editor, length);
  el_wpush(editor, L"\n");
  return CC_REFRESH;
}

unsigned char EndIfEmpty(EditLine* editor, wint_t /*key*/) {
  const LineInfoW* line = el_wline(editor);
  return line->lastchar == line->buffer ? CC_EOF : CC_NORM;
}

// A shell turns the brackets off after Ctrl-Z. They stay on during an answer, so that what is
// pasted meanwhile is one message too.
const char* Prompt(EditLine* /*editor*/) {
  BracketPastes(true);
  return "> ";
}

EditLine* StartEditLine() {
  // Models read UTF-8, though a container's locale is often ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  return el_init("hidet-vm", stdin, stderr, stderr);
}

}  // namespace

LineEditor::LineEditor() : history_(history_init(), history_end), editor_(StartEditLine(), el_end) {
  if (!history_ || !editor_) throw std::bad_alloc();
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kRememberedMessages);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  EditLine* editor = editor_.get();
  el_set(editor, EL_HIST, history, history_.get());
  el_set(editor, EL_PROMPT, Prompt);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  const auto bind = [&](const char* keys, const char* name) {
    el_set(editor, EL_BIND, keys, name, nullptr);
  };
  bind("^R", "em-inc-search-prev");
  bind("^W", "ed-delete-prev-word");
  bind("\x1b[1;5C", "em-next-word");
  bind("\x1b[1;5D", "ed-prev-word");
  bind("\x1b[3~", "ed-delete-next-char");
  el_source(editor, nullptr);

  el_wset(editor, EL_ADDFN, L"hvm-paste", L"Insert a bracketed paste", InsertPaste);
  el_wset(editor, EL_ADDFN, L"hvm-line-feed", L"Start another line", InsertLineFeed);
  el_wset(editor, EL_ADDFN, L"hvm-drop", L"Drop the message", DropMessage);
  el_wset(editor, EL_ADDFN, L"hvm-end", L"End the chat", EndIfEmpty);
  bind(kPasteStart, "hvm-paste");
  bind("\x1b\n", "hvm-line-feed");
  bind("^C", "hvm-drop");
  // A Ctrl-D that was typed before the prompt arrives as this.
  bind("^@", "hvm-end");
}

LineEditor::~LineEditor() { BracketPastes(false); }

std::optional<std::string> LineEditor::Read() {
  // libedit would stop the driver's own editing only after the prompt has shown. With
  // nowhere to draw, it leaves the editing to the driver.
  if (isatty(STDERR_FILENO) != 0) {
    el_set(editor_.get(), EL_PREP_TERM, 1);
    // Ctrl-C becomes a key. As a signal, it would be lost if it came between two reads.
    el_set(editor_.get(), EL_SETTY, "-d", "intr=", nullptr);
  }
  int count = 0;
  const char* line = el_gets(editor_.get(), &count);
  if (line == nullptr) {
    const bool is_interrupted = count < 0 && errno == EINTR;
    std::fputs("\n", stderr);
    return is_interrupted ? std::optional<std::string>("") : std::nullopt;
  }
  std::string message = line;
  absl::StripTrailingAsciiWhitespace(&message);
  if (HistEvent event; !message.empty()) history(history_.get(), &event, H_ENTER, message.c_str());
  return message;
}

}  // namespace hvm::cli
