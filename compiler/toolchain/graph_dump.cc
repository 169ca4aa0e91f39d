#include "compiler/toolchain/graph_dump.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/printer.h"
#include "compiler/toolchain/files.h"

namespace hvm::toolchain {

void GraphDump::operator()(const char* pass, const ir::Graph& function) {
  if (directory_.empty()) return;
  std::string name = function.name();
  std::ranges::replace_if(name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  const std::string path =
      absl::StrFormat("%s/%s-%s-%02d-%s.txt", directory_, target_, name, counts_[name]++, pass);
  status_.Update(WriteFile(path, ir::ToString(function)));
}

}  // namespace hvm::toolchain
