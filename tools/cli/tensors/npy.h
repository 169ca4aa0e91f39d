// NumPy's encoding of one array, the content of an .npy file.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/tensors/array.h"

namespace hvm::cli {

// Takes versions 1 to 3, in either byte order and either axis order. NumPy has no bf16, and saves
// it as a two-byte void type; that type is read and written as bf16.
absl::StatusOr<Array> DecodeNpy(std::string bytes);
std::string EncodeNpy(const Array& array);

bool HasNpyMagic(const std::string& bytes);

}  // namespace hvm::cli
