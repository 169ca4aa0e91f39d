// The files that models are read from. Both functions throw ir::GraphError.
#pragma once

#include <string>

#include "compiler/ir/constant.h"

namespace hvm {

ir::Bytes MapFile(const std::string& path);
// Without a byte-order mark.
std::string ReadText(const std::string& path);

}  // namespace hvm
