// What the names of GGUF files say: NAME-TAG.gguf, or NAME-TAG-00001-of-00003.gguf for a part.
#pragma once

#include <string>
#include <vector>

namespace hvm::hf::gguf {

// Those of all the parts, in order, from the name of any. A whole file is its only part.
std::vector<std::string> PartNames(const std::string& name);

// The models among `files`, each by its first part. Vision towers and the like are none.
std::vector<std::string> ModelsAmong(const std::vector<std::string>& files);

// The one of the `models` that has the `tag`, as in Q4_K_M, or whose name that is. With no tag, the
// only one, or else Q4_K_M, or else Q8_0. Throws GraphError with the choices, which names `place`.
std::string Choose(const std::vector<std::string>& models, const std::string& tag,
                   const std::string& place);

}  // namespace hvm::hf::gguf
