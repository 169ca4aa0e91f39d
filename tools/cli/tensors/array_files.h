// NumPy's files: .npy for one array, and .npz, a zip archive of them, for several with names.
// Every error names the file.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/tensors/array.h"

namespace hvm::cli {

absl::StatusOr<Array> ReadNpy(const std::string& path);
absl::StatusOr<NamedArrays> ReadNpz(const std::string& path);

// The file appears by rename, and only when it is whole.
absl::Status WriteNpz(const std::string& path, const NamedArrays& arrays);

}  // namespace hvm::cli
