// Reads messages from the terminal, with libedit's editing and history.
#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>

namespace hvm::cli {

// It reads standard input and draws on standard error. The history is never written to disk.
class LineEditor {
 public:
  LineEditor();
  ~LineEditor();

  // A message, which has several lines if they were pasted together. It is empty if Ctrl-C dropped
  // it, and there is none after Ctrl-D.
  std::optional<std::string> Read();

 private:
  std::unique_ptr<History, decltype(&history_end)> history_;
  std::unique_ptr<EditLine, decltype(&el_end)> editor_;
};

}  // namespace hvm::cli
