#include "absl/strings/str_format.h"
#include "schema/status.h"
#include "tools/cli/array_files.h"
#include "tools/cli/commands.h"
#include "tools/cli/language.h"
#include "tools/cli/session.h"

namespace hvm::cli {

absl::Status RunCommand(const RunFlags& flags) {
  Model model(flags.session.model, {.device = flags.session.device});
  HVM_RETURN_IF_ERROR(RequireKind(model, HVM_MODEL_DECODER, flags.decoder_flag));
  HVM_RETURN_IF_ERROR(RequireKind(model, HVM_MODEL_ENCODER, flags.encoder_flag));
  if (!flags.texts.empty()) return RunEncoder(model, flags);
  if (model.kind() == HVM_MODEL_DECODER && flags.tensor_flag.empty())
    return RunDecoder(model, flags);
  if (flags.json)
    return absl::InvalidArgumentError(
        "--json needs --prompt or --text; save tensors with --output");

  HVM_ASSIGN_OR_RETURN(Session session, OpenSession(std::move(model), flags.session));
  HVM_ASSIGN_OR_RETURN(const NamedArrays outputs, Run(session));
  if (!flags.output.empty()) return WriteNpz(flags.output, outputs);
  for (const auto& [name, array] : outputs) absl::PrintF("%s: %s\n", name, Summary(array));
  return absl::OkStatus();
}

}  // namespace hvm::cli
