// The regular expressions by which a checkpoint's settings name its modules.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace hvm::hf {

class Regex {
 public:
  explicit Regex(const std::string& pattern);

  // Whether it matches anywhere in `text`. Nothing if it is malformed, or takes too long.
  std::optional<bool> Search(const std::string& text) const;

 private:
  std::shared_ptr<const void> code_;
};

}  // namespace hvm::hf
