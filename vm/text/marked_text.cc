#include "vm/text/marked_text.h"

#include <algorithm>
#include <utility>

#include "vm/text/unicode.h"

namespace hvm::text {
namespace {

Trust AfterFlips(size_t flips) { return flips % 2 == 1 ? Trust::kTrusted : Trust::kUntrusted; }

}  // namespace

MarkedText::MarkedText(std::string bytes, Trust trust) : bytes_(std::move(bytes)) {
  if (trust == Trust::kTrusted && !bytes_.empty()) flips_ = {0};
}

size_t MarkedText::FlipsUpTo(size_t offset) const {
  return std::ranges::upper_bound(flips_, offset) - flips_.begin();
}

Trust MarkedText::TrustOf(std::string_view part) const {
  const size_t start = part.data() - bytes_.data();
  const size_t next = FlipsUpTo(start);
  const bool is_mixed = next < flips_.size() && flips_[next] < start + part.size();
  return is_mixed ? Trust::kUntrusted : AfterFlips(next);
}

MarkedText MarkedText::Part(std::string_view part) const {
  MarkedText copy;
  copy.Append(*this, part);
  return copy;
}

void MarkedText::ForEachRun(std::string_view part,
                            absl::FunctionRef<void(std::string_view, Trust)> visit) const {
  if (part.empty()) return;
  size_t start = part.data() - bytes_.data();
  const size_t end = start + part.size();
  for (size_t next = FlipsUpTo(start); start < end; ++next) {
    const size_t stop = next < flips_.size() ? std::min(flips_[next], end) : end;
    visit(view().substr(start, stop - start), AfterFlips(next));
    start = stop;
  }
}

MarkedText MarkedText::Rewritten(absl::FunctionRef<std::string(std::string_view)> rewrite) const {
  MarkedText result;
  ForEachRun(view(),
             [&](std::string_view run, Trust trust) { result.Append(rewrite(run), trust); });
  return result;
}

MarkedText MarkedText::Replaced(std::string_view from, const MarkedText& to, size_t limit) const {
  MarkedText result;
  std::string_view rest = view();
  for (size_t at = Search(rest, from); at != rest.npos && limit > 0;
       at = Search(rest, from), --limit) {
    result.Append(*this, rest.substr(0, at)).Append(to);
    rest.remove_prefix(at + from.size());
  }
  result.Append(*this, rest);
  return result;
}

MarkedText& MarkedText::Append(std::string_view bytes, Trust trust) {
  if (!bytes.empty() && trust != AfterFlips(flips_.size())) flips_.push_back(size());
  bytes_ += bytes;
  return *this;
}

MarkedText& MarkedText::Append(const MarkedText& other, std::string_view part_of_other) {
  other.ForEachRun(part_of_other, [&](std::string_view run, Trust trust) { Append(run, trust); });
  return *this;
}

MarkedText MarkedText::TakeFrom(size_t start) {
  MarkedText taken = Part(view().substr(start));
  bytes_.resize(start);
  flips_.erase(std::ranges::lower_bound(flips_, start), flips_.end());
  return taken;
}

}  // namespace hvm::text
