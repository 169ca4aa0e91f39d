#include "absl/strings/str_format.h"
#include "schema/status.h"
#include "tools/cli/array_files.h"
#include "tools/cli/commands.h"
#include "tools/cli/session.h"

namespace hvm::cli {

absl::Status RunCommand(const RunFlags& flags) {
  HVM_ASSIGN_OR_RETURN(Session session, OpenSession(flags.session));
  HVM_ASSIGN_OR_RETURN(const NamedArrays outputs, Run(session));
  if (!flags.output.empty()) return WriteNpz(flags.output, outputs);
  for (const auto& [name, array] : outputs) absl::PrintF("%s: %s\n", name, Summary(array));
  return absl::OkStatus();
}

}  // namespace hvm::cli
