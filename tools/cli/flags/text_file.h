// Flags whose value is the contents of a text file.
#pragma once

#include <fcntl.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "schema/base/descriptor.h"

namespace hvm::cli {

// Without a byte-order mark. The library checks that it is UTF-8.
inline std::string ReadFlagFile(const std::string& flag, const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  if (!file.valid() || !file.ReadToEnd(text))
    throw std::runtime_error(flag + ": cannot read " + path + ": " + ErrnoText());
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.empty()) throw std::runtime_error(flag + ": " + path + " is empty");
  return text;
}

}  // namespace hvm::cli
