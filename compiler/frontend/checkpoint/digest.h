// The digests by which the hub names files.
#pragma once

#include <string>

namespace hvm::hf {

// `name` is a large file's SHA-256, or a small one's SHA-1 as a Git blob, in hexadecimal. A mirror
// may name files otherwise, and such a name contradicts nothing.
bool ContradictsDigest(const std::string& path, const std::string& name);

}  // namespace hvm::hf
