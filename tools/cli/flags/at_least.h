// The check of a flag's lower bound.
#pragma once

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>
#include <string>

namespace hvm::cli {

// CLI11's own checks let NaN through, and explain themselves with the limits of a double.
inline CLI::Validator AtLeast(int least) {
  const auto check = [least](const std::string& text) -> std::string {
    const double value = std::strtod(text.c_str(), nullptr);
    if (std::isfinite(value) && value >= least) return "";
    return "found '" + text + "'; expected a number from " + std::to_string(least) + " up";
  };
  return {check, ""};
}

}  // namespace hvm::cli
