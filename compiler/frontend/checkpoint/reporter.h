// What the front end says while it works.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace hvm::hf {

// Any may be null.
struct Reporter {
  std::function<void(const std::string& stage, size_t done, size_t total)> progress;
  std::function<void(bool warning, const std::string& line)> log;
  // Hears of each file that is asked for, whether it is there or not, before it is read.
  std::function<void(const std::string& checkpoint, const std::string& file,
                     const std::string& path)>
      consult;

  void Warn(const std::string& line) const {
    if (log) log(true, line);
  }
};

}  // namespace hvm::hf
