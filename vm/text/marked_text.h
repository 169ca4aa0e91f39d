// Text that knows which of its bytes may spell a control token.
//
// A chat's prompt mixes what the template and the application wrote, which is trusted, with what a
// user or a tool wrote. The marks follow each byte through the template and the normaliser, so it
// does not matter how a spelling is cut up, or what is done to it on the way.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"

namespace hvm::text {

enum class Trust : bool { kUntrusted, kTrusted };

// A `part` is a piece of the object's own view().
class MarkedText {
 public:
  MarkedText() = default;
  MarkedText(std::string bytes, Trust trust);

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  // The memory that the marks take.
  size_t mark_bytes() const { return flips_.size() * sizeof(size_t); }

  // Trusted if all of it is.
  Trust TrustOf(std::string_view part) const;
  MarkedText Part(std::string_view part) const;
  // Visits the longest runs of one trust.
  void ForEachRun(std::string_view part,
                  absl::FunctionRef<void(std::string_view, Trust)> visit) const;
  // Rewrites each run alone, in order.
  MarkedText Rewritten(absl::FunctionRef<std::string(std::string_view)> rewrite) const;
  // Replaces the first `limit` occurrences of `from`, which is not empty.
  MarkedText Replaced(std::string_view from, const MarkedText& to, size_t limit = SIZE_MAX) const;

  MarkedText& Append(std::string_view bytes, Trust trust);
  MarkedText& Append(const MarkedText& other) { return Append(other, other.view()); }
  MarkedText& Append(const MarkedText& other, std::string_view part_of_other);
  // Removes the bytes from `start` on, and returns them.
  MarkedText TakeFrom(size_t start);

 private:
  size_t FlipsUpTo(size_t offset) const;

  std::string bytes_;
  // The offsets, in order, at which the trust changes. It starts as untrusted.
  std::vector<size_t> flips_;
};

inline MarkedText Trusted(std::string_view bytes) { return {std::string(bytes), Trust::kTrusted}; }

}  // namespace hvm::text
