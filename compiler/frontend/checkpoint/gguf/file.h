// The GGUF container, in its versions 2 and 3. Failures throw ir::GraphError.
#pragma once

#include <map>
#include <string>

#include "compiler/frontend/checkpoint/json.h"
#include "compiler/frontend/checkpoint/safetensors.h"
#include "compiler/frontend/checkpoint/source.h"

namespace hvm::hf::gguf {

struct File {
  std::string path;
  Json metadata;  // One object, whose keys have dots in them.
  // Their axes are in our order, the last being contiguous, which is the reverse of the file's.
  std::map<std::string, StoredTensor> tensors;
};

// Whether a path ends in .gguf, or is of a file that starts as one does.
bool IsFile(const std::string& path);

// With the other parts, if it is one of several, as in NAME-00002-of-00003.gguf.
File Read(Source& source, const std::string& name);

}  // namespace hvm::hf::gguf
