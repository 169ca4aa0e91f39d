// The prefixes that the cache knows, as a tree. The root's children are scopes, and each later edge
// is one page's tokens. Edges are compared whole, so no hash collision can share a wrong page.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hvm::vm::llm {

using Page = int32_t;
inline constexpr Page kNoPage = -1;

// It lives while a page, a sequence or a longer prefix refers to it. So a windowed pool can find
// its last pages after those before them are gone.
class Prefix : public std::enable_shared_from_this<Prefix> {
 public:
  Prefix() = default;
  Prefix(const Prefix&) = delete;
  Prefix& operator=(const Prefix&) = delete;
  ~Prefix();

  // Null if there is none.
  Prefix* Find(std::string_view edge) const;
  std::shared_ptr<Prefix> FindOrAdd(std::string_view edge);

  Page PageAt(size_t place) const { return place < pages.size() ? pages[place] : kNoPage; }

  // Where each pool keeps the state of the last edge's tokens, and then a snapshot's pages. Those
  // that were never published may be left off.
  std::vector<Page> pages;

 private:
  std::shared_ptr<Prefix> parent_;
  std::string edge_;
  std::map<std::string_view, Prefix*> children_;
};

}  // namespace hvm::vm::llm
