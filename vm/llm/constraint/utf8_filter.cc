#include "vm/llm/constraint/utf8_filter.h"

#include "schema/step.h"

namespace hvm::vm::llm {
namespace {

using Place = Utf8Filter::Place;

// The first four are the number of bytes that are missing. The others follow a first byte that
// restricts the second, as in table 3-7 of the Unicode standard.
enum : Place { kAfterE0 = 4, kAfterED, kAfterF0, kAfterF4, kMalformed };

Place PlaceAfter(Place place, uint8_t byte) {
  const auto within = [&](int first, int last, int next) {
    return static_cast<Place>(byte >= first && byte <= last ? next : kMalformed);
  };
  switch (place) {
    case Utf8Filter::kBetweenCharacters:
      if (byte < 0x80) return place;
      if (byte < 0xE0) return within(0xC2, 0xDF, 1);
      if (byte == 0xE0) return kAfterE0;
      if (byte == 0xED) return kAfterED;
      if (byte < 0xF0) return 2;
      if (byte == 0xF0) return kAfterF0;
      return byte == 0xF4 ? Place{kAfterF4} : within(0xF1, 0xF3, 3);
    case kAfterE0:
      return within(0xA0, 0xBF, 1);
    case kAfterED:
      return within(0x80, 0x9F, 1);
    case kAfterF0:
      return within(0x90, 0xBF, 2);
    case kAfterF4:
      return within(0x80, 0x8F, 2);
    default:
      return within(0x80, 0xBF, place - 1);
  }
}

}  // namespace

Utf8Filter::Utf8Filter(const std::vector<std::string>& tokens) : after_(tokens.size()) {
  for (Place start = 0; start < kPlaces; ++start) {
    allowed_[start].resize(schema::decoder::MaskWords(std::ssize(tokens)));
    for (int32_t token = 0; token < std::ssize(tokens); ++token) {
      Place place = start;
      for (size_t i = 0; i < tokens[token].size() && place != kMalformed; ++i) {
        place = PlaceAfter(place, tokens[token][i]);
      }
      after_[token][start] = place;
      SetToken(allowed_[start], token, place != kMalformed);
    }
  }
}

}  // namespace hvm::vm::llm
