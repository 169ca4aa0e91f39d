#include "compiler/toolchain/headers.h"

#include <algorithm>

namespace hvm::toolchain {
namespace {

void Collect(std::string_view text, std::span<const Header> headers, std::vector<Header>& found) {
  constexpr std::string_view kDirective = "#include \"";
  for (size_t at = text.find(kDirective); at != text.npos; at = text.find(kDirective, at)) {
    at += kDirective.size();
    const std::string_view path = text.substr(at, text.find('"', at) - at);
    const auto has_path = [&](const Header& header) { return header.path == path; };
    const auto header = std::ranges::find_if(headers, has_path);
    if (header == headers.end() || std::ranges::any_of(found, has_path)) continue;
    found.push_back(*header);
    Collect(header->text, headers, found);
  }
}

}  // namespace

std::vector<Header> IncludedBy(std::string_view source, std::span<const Header> headers) {
  std::vector<Header> found;
  Collect(source, headers, found);
  return found;
}

}  // namespace hvm::toolchain
