// Cuts a stream of text before the first stop string, holding back whatever may yet begin one.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hvm::vm::llm {

class StopStrings {
 public:
  // None is empty.
  explicit StopStrings(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  bool found() const { return found_; }

  // Returns the text that is now known to come before any stop string.
  std::string Push(std::string_view text) {
    held_ += text;
    size_t end = std::string::npos;
    for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
    found_ = end != std::string::npos;
    if (!found_) end = FirstPossibleStart();
    std::string settled = held_.substr(0, end);
    held_.erase(0, found_ ? std::string::npos : end);
    return settled;
  }

  // What was held back, once no more text will come.
  std::string Finish() { return std::exchange(held_, {}); }

 private:
  size_t FirstPossibleStart() const {
    std::string_view rest = held_;
    const auto continues = [&](const std::string& stop) { return stop.starts_with(rest); };
    while (!rest.empty() && std::ranges::none_of(stops_, continues)) rest.remove_prefix(1);
    return held_.size() - rest.size();
  }

  std::vector<std::string> stops_;
  std::string held_;
  bool found_ = false;
};

}  // namespace hvm::vm::llm
