#include <algorithm>
#include <charconv>
#include <cmath>

#include "schema/base/status.h"
#include "vm/text/tokenizer/subword_model.h"

namespace hvm::text {
namespace {

// The tokenizers library reads a decimal as an integer divided by a power of ten, which can be off
// in the last bit. That bit decides between segmentations that tie, such as W + WW and WW + W.
double AsTokenizersReads(double score) {
  std::array<char, 32> buffer{};
  const auto [end, error] =
      std::to_chars(buffer.begin(), buffer.end(), std::abs(score), std::chars_format::fixed);
  char* point = std::find(buffer.begin(), end, '.');
  if (error != std::errc() || point == end) return score;
  std::copy(point + 1, end, point);
  uint64_t digits = 0;
  std::from_chars(buffer.begin(), end - 1, digits);
  return std::copysign(static_cast<double>(digits) / std::pow(10.0, end - point - 1), score);
}

// Finds the segmentation of highest total score, by Viterbi's algorithm.
class Unigram {
 public:
  Unigram(const Settings& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary), index_(IndexTokens(model, vocabulary)), bytes_(model, vocabulary) {
    const List& entries = model["vocab"].Expect(Kind::kList).items();
    if (!model.ok()) return;
    const bool is_exact = model["exact_scores"].Flag(false);
    for (const Value& entry : entries) {
      const double score = entry.items()[1].number();
      scores_.push_back(is_exact ? score : AsTokenizersReads(score));
    }
    unknown_score_ = *std::min_element(scores_.begin(), scores_.end()) - kUnknownPenalty;
    if (const Settings id = model["unk_id"]; id.present()) {
      unknown_ = id.Index();
      if (unknown_ >= scores_.size()) id.Fail(unknown_, " is not in the vocabulary");
    }
  }

  absl::Status operator()(std::string_view word, Collected& tokens) const {
    HVM_RETURN_IF_ERROR(CheckWord(word.size(), "bytes"));
    Ids& ids = tokens.ids;
    for (std::string_view piece : Segment(word)) {
      if (const std::optional<int32_t> id = vocabulary_.Find(piece)) {
        ids.push_back(*id);
      } else if (!bytes_.Append(piece, ids)) {
        if (unknown_ < 0) return vm::Invalid("the tokenizer has no token for ", Quoted(piece));
        ids.push_back(unknown_);
      }
    }
    return absl::OkStatus();
  }

 private:
  static constexpr double kUnknownPenalty = 10;

  // A run of unknown characters is one piece.
  std::vector<std::string_view> Segment(std::string_view word) const {
    struct Path {
      double score = 0;
      uint32_t last_length = 0;
      bool ends_unknown = false;
    };
    std::vector<Path> best(word.size() + 1);  // By where it ends.
    for (size_t at = 0; at < word.size();) {
      const auto extend = [&](size_t length, double score, bool unknown) {
        const Path path{best[at].score + score, static_cast<uint32_t>(length), unknown};
        Path& rival = best[at + length];
        if (rival.last_length == 0 || path.score > rival.score) rival = path;
      };
      const size_t character = FirstCharacter(word.substr(at)).size();
      bool known = false;
      index_.ForEachPrefix(word.substr(at), [&](const PrefixIndex::Entry& entry) {
        extend(entry.token.size(), scores_[entry.id], entry.id == unknown_);
        known |= entry.token.size() == character;
      });
      if (!known) extend(character, unknown_score_, true);
      at += character;
    }
    std::vector<std::string_view> pieces;
    for (size_t end = word.size(); end > 0; end -= pieces.back().size()) {
      size_t begin = end - best[end].last_length;
      while (best[end].ends_unknown && best[begin].ends_unknown) begin -= best[begin].last_length;
      pieces.push_back(word.substr(begin, end - begin));
    }
    std::reverse(pieces.begin(), pieces.end());
    return pieces;
  }

  const Vocabulary& vocabulary_;
  PrefixIndex index_;
  ByteFallback bytes_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  int32_t unknown_ = -1;
};

}  // namespace

SubwordModel LoadUnigram(const Settings& model, const Vocabulary& vocabulary) {
  return Unigram(model, vocabulary);
}

}  // namespace hvm::text
