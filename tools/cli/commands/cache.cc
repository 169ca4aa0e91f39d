#include "absl/strings/str_format.h"
#include "hvm/compiler.h"
#include "schema/base/status.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/errors.h"
#include "tools/cli/printable.h"

namespace hvm::cli {

absl::Status CacheStatusCommand() {
  hvm_cache_info cache{.struct_size = sizeof(hvm_cache_info)};
  HVM_RETURN_IF_ERROR(TakeError(hvm_cache_status(nullptr, &cache)));
  absl::PrintF("%s: %d entries, %s\n", cache.directory, cache.entries, ByteText(cache.bytes));
  return absl::OkStatus();
}

absl::Status CacheClearCommand() {
  HVM_RETURN_IF_ERROR(TakeError(hvm_cache_clear(nullptr)));
  return CacheStatusCommand();
}

}  // namespace hvm::cli
