// Small hand-assembled models whose kernels are part of the program. Linking this replaces the VM's
// loader of shared objects, so no code from a file ever runs.
#pragma once

#include <string>
#include <vector>

#include "tools/server/options.h"

namespace hvm::fuzz {

// Returns the files. They are two decoders, "qwen" and "llama3", which write tool calls as those
// families do; the encoders "embed" and "rerank"; "loop", which has every kind of instruction; and
// for each type, such as "f16", a model that copies the matrix x to y.
std::vector<server::ModelFile> WriteStandIns(const std::string& folder);

// What the decoders say from now on, a byte at a time, and then they give the end token.
void SetSpeech(const std::string& speech);

}  // namespace hvm::fuzz
