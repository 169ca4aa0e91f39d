#include "absl/strings/str_format.h"
#include "schema/base/status.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/run_text.h"
#include "tools/cli/files.h"
#include "tools/cli/printable.h"
#include "tools/cli/session.h"
#include "tools/cli/tensors/array_files.h"
#include "tools/cli/watch/dump.h"
#include "tools/cli/watch/finite.h"
#include "tools/cli/watch/watch.h"

namespace hvm::cli {
namespace {

// The prompt's step and one more. Each writes hundreds of files.
constexpr int kDumpedTokens = 2;

absl::Status RunModel(Model model, const RunFlags& flags) {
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
  for (const auto& [name, array] : outputs) {
    absl::PrintF("%s: %s\n", Printable(name), Summary(array));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunCommand(const RunFlags& flags) {
  Model model = LoadModel(flags.session);
  if (flags.dump.empty() && !flags.check_finite) return RunModel(std::move(model), flags);

  HVM_ASSIGN_OR_RETURN(const Catalog catalog, CatalogOf(model));
  Dump dump(catalog, flags.dump);
  FiniteCheck check(catalog);
  std::vector<Observer*> observers;
  RunFlags adjusted = flags;
  if (!flags.dump.empty()) {
    HVM_RETURN_IF_ERROR(MakeEmptyFolder(flags.dump));
    observers.push_back(&dump);  // First, so that it has the launch at which the check stops.
    if (flags.decoder.request.max_tokens == 0) adjusted.decoder.request.max_tokens = kDumpedTokens;
  }
  if (flags.check_finite) observers.push_back(&check);
  Stepper stepper(catalog, std::move(observers));
  return RunModel(Watched(model, stepper), adjusted);
}

}  // namespace hvm::cli
