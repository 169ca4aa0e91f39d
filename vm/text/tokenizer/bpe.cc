#include <algorithm>
#include <queue>
#include <span>
#include <utility>

#include "schema/base/status.h"
#include "vm/text/tokenizer/subword_model.h"

namespace hvm::text {
namespace {

// Starts from characters, and merges the adjacent pair of lowest rank until none is left.
class Bpe {
 public:
  Bpe(const Settings& model, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        bytes_(model, vocabulary),
        fuse_unknown_(model["fuse_unk"].Flag(false)),
        whole_words_(model["ignore_merges"].Flag(false)) {
    for (const char* name : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      if (model[name].value().truth()) model[name].Refuse(Repr(model[name].value()));
    }
    if (const Settings token = model["unk_token"]; token.present()) {
      unknown_ = RequireToken(vocabulary, token.Text(), token);
    }
    PrepareShortcuts();
    LoadMerges(model["merges"]);
  }

  absl::Status operator()(std::string_view word, Collected& tokens) const {
    if (const auto whole = whole_words_ ? vocabulary_.Find(word) : std::nullopt) {
      tokens.ids.push_back(*whole);
      return absl::OkStatus();
    }
    // Some tokenizers take a whole text for one word. It is merged in runs that no merge joins.
    Ids run;
    size_t longest = 1;  // No token of the run has more symbols.
    bool after_unknown = false;
    for (std::string_view character : Characters(word)) {
      const size_t start = run.size();
      after_unknown = Spell(character, after_unknown, run);
      for (const int32_t symbol : std::span(run).subspan(start)) {
        longest = std::max(longest, longest_by_first_byte_[FirstByte(symbol)]);
      }
      if (start < kShortRun || start == run.size()) continue;
      if (!MayMerge(run[start - 1], run[start])) {
        Ids rest(run.begin() + static_cast<ptrdiff_t>(start), run.end());
        run.resize(start);
        MergeAll(std::exchange(run, std::move(rest)), tokens.ids);
      }
      HVM_RETURN_IF_ERROR(tokens.Proceed(run.size() / longest));
      HVM_RETURN_IF_ERROR(CheckWord(run.size(), "symbols or more that may merge"));
    }
    MergeAll(std::move(run), tokens.ids);
    return absl::OkStatus();
  }

 private:
  static constexpr int32_t kMerged = -1;  // A symbol that is now part of one to its left.
  static constexpr size_t kShortRun = 64;
  static constexpr int kSeamBits = 20;

  struct Merge {
    int32_t rank;
    int32_t id;
  };

  void LoadMerges(const Settings& settings) {
    const List& merges = settings.Expect(Kind::kList).items();
    merges_.reserve(merges.size());
    std::string joined;
    for (int32_t rank = 0; rank < merges.size() && settings.ok(); ++rank) {
      const std::string_view line = merges[rank].text();
      const List& pair = merges[rank].items();
      if (line.starts_with("#version")) continue;
      if (pair.size() != 2 && std::count(line.begin(), line.end(), ' ') != 1) {
        settings.Fail("expected two tokens, found ", Quoted(ToString(merges[rank])));
        return;
      }
      const auto left = pair.empty() ? line.substr(0, line.find(' ')) : pair[0].text();
      const auto right = pair.empty() ? line.substr(left.size() + 1) : pair[1].text();
      const auto id = [&](auto token) { return RequireToken(vocabulary_, token, settings); };
      // The parts are looked up first, so that an error names the one that is missing.
      auto& merge = merges_[{id(left), id(right)}];
      merge = {rank, id(std::string_view(joined.assign(left) += right))};
      seams_[Seam(left, right)] = true;
    }
  }

  // Returns whether the character is unknown.
  bool Spell(std::string_view character, bool after_unknown, Ids& symbols) const {
    const std::optional<int32_t> id = vocabulary_.Find(character);
    if (id) symbols.push_back(*id);
    const bool unknown = !id && !bytes_.Append(character, symbols);
    if (unknown && unknown_ && !(after_unknown && fuse_unknown_)) symbols.push_back(*unknown_);
    return unknown;
  }

  uint8_t FirstByte(int32_t id) const {
    const std::string_view token = vocabulary_.tokens()[id];
    return token.empty() ? 0 : token.front();
  }

  // Stands for the characters on either side of the place where two tokens meet. Different seams
  // may share a number.
  static size_t Seam(std::string_view left, std::string_view right) {
    const uint32_t before = left.empty() ? 0 : CodePoint(LastCharacter(left));
    const uint32_t after = right.empty() ? 0 : CodePoint(right);
    return ((before * 0x9E3779B1U) + after) * 0x85EBCA6BU >> (32 - kSeamBits);
  }

  // False only if no token that ends with `left` merges with one that starts with `right`.
  bool MayMerge(int32_t left, int32_t right) const {
    return seams_[Seam(vocabulary_.tokens()[left], vocabulary_.tokens()[right])];
  }

  // Both shortcuts take a merged token to be spelled as its parts are, which an id of two spellings
  // or of none would belie.
  void PrepareShortcuts() {
    const bool is_sound = std::ranges::all_of(vocabulary_.ids(), [&](const auto& entry) {
      return !entry.first.empty() && vocabulary_.tokens()[entry.second] == entry.first;
    });
    seams_.assign(size_t{1} << kSeamBits, !is_sound);
    longest_by_first_byte_.fill(is_sound ? 1 : SIZE_MAX);
    for (const auto& [token, id] : vocabulary_.ids()) {
      size_t& longest = longest_by_first_byte_[FirstByte(id)];
      longest = std::max(longest, CountCharacters(token));
    }
  }

  // A heap of candidates over a linked list of symbols takes n log n steps for any run.
  void MergeAll(Ids symbols, Ids& ids) const {
    const auto count = static_cast<int32_t>(symbols.size());
    std::vector<int32_t> previous(count);
    std::vector<int32_t> next(count);
    const auto merge_at = [&](int32_t left) -> const Merge* {
      if (left < 0 || next[left] == count) return nullptr;
      const auto found = merges_.find(std::pair(symbols[left], symbols[next[left]]));
      return found == merges_.end() ? nullptr : &found->second;
    };
    using Candidate = std::pair<int32_t, int32_t>;  // The rank, and the left symbol.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto propose = [&](int32_t left) {
      if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
    };
    for (int32_t i = 0; i < count; ++i) {
      previous[i] = i - 1;
      next[i] = i + 1;
      propose(i);
    }
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;
      symbols[left] = merge->id;
      symbols[next[left]] = kMerged;
      next[left] = next[next[left]];
      if (next[left] < count) previous[next[left]] = left;
      propose(previous[left]);
      propose(left);
    }
    std::ranges::remove_copy(symbols, std::back_inserter(ids), kMerged);
  }

  const Vocabulary& vocabulary_;
  ByteFallback bytes_;
  bool fuse_unknown_;
  bool whole_words_;
  std::optional<int32_t> unknown_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Merge> merges_;
  std::vector<bool> seams_;                          // Of the merges.
  std::array<size_t, 256> longest_by_first_byte_{};  // In characters.
};

}  // namespace

SubwordModel LoadBpe(const Settings& model, const Vocabulary& vocabulary) {
  return Bpe(model, vocabulary);
}

}  // namespace hvm::text
