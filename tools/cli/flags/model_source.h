// What `run`, `bench` and `serve` take as a model: an .hvm file, or a source to compile.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>

#include "schema/header.h"

namespace hvm::cli {

// A file that is named as one counts though it is missing or damaged, so that loading says which.
inline bool IsCompiled(const std::string& model) {
  std::error_code error;
  if (model.ends_with(".hvm")) return !std::filesystem::is_directory(model, error);
  if (!std::filesystem::is_regular_file(model, error)) return false;
  auto opening = decltype(schema::kMagic)();
  std::ifstream(model, std::ios::binary).read(opening.data(), opening.size());
  return opening == schema::kMagic;
}

}  // namespace hvm::cli
