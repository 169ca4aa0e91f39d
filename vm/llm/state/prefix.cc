#include "vm/llm/state/prefix.h"

#include <utility>

namespace hvm::vm::llm {

// A long prefix is too deep to be freed by recursion.
Prefix::~Prefix() {
  if (parent_ == nullptr) return;
  parent_->children_.erase(edge_);
  std::shared_ptr<Prefix> above = std::move(parent_);
  while (above.use_count() == 1 && above->parent_ != nullptr) {
    above->parent_->children_.erase(above->edge_);
    above = std::exchange(above->parent_, nullptr);
  }
}

Prefix* Prefix::Find(std::string_view edge) const {
  const auto found = children_.find(edge);
  return found == children_.end() ? nullptr : found->second;
}

std::shared_ptr<Prefix> Prefix::FindOrAdd(std::string_view edge) {
  if (Prefix* found = Find(edge)) return found->shared_from_this();
  auto child = std::make_shared<Prefix>();
  child->edge_ = edge;
  child->parent_ = shared_from_this();
  children_.emplace(child->edge_, child.get());
  return child;
}

}  // namespace hvm::vm::llm
