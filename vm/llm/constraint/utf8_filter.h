// Keeps an answer valid UTF-8. XGrammar's classes also take overlong forms and surrogates, which
// would be decoded as more characters than the grammar counted.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace hvm::vm::llm {

class Utf8Filter {
 public:
  // Where a text is within a character.
  using Place = uint8_t;
  static constexpr Place kBetweenCharacters = 0;

  // The bytes of each token.
  explicit Utf8Filter(const std::vector<std::string>& tokens);

  // The tokens that may come next, as in schema::decoder::kTokenMasks.
  std::span<const int32_t> Allowed(Place place) const { return allowed_[place]; }
  Place After(Place place, int32_t token) const { return after_[token][place]; }

 private:
  static constexpr Place kPlaces = 8;

  std::array<std::vector<int32_t>, kPlaces> allowed_;
  std::vector<std::array<Place, kPlaces>> after_;
};

inline bool HasToken(std::span<const int32_t> mask, int32_t token) {
  return (mask[token / 32] >> token % 32 & 1) != 0;
}

inline void SetToken(std::span<int32_t> mask, int32_t token, bool is_allowed) {
  const int32_t bit = 1 << token % 32;
  mask[token / 32] = is_allowed ? mask[token / 32] | bit : mask[token / 32] & ~bit;
}

}  // namespace hvm::vm::llm
