// One token's choice of experts, on either target. Include it after the target's prelude.
//
// A team of workers shares the experts out, and takes the best that is left kChosen times. A Team
// has kSize, Rank(), and Max(u32) and Sum(f32) over its workers.
//
// Problem: what codegen::AddRouter adds.
#pragma once

#include "compiler/kernels/common/ranked.hpp"

namespace hvm::kernel {

template <typename P, typename Team>
class Router {
 public:
  HVM_INLINE Router(const P& problem, i64 token) : problem_(problem), token_(token) {
    Keys keys;
    HVM_LANES(kEach) {
      const int expert = Min(Expert(l), kRouted - 1);
      scores_[l] = P::kSigmoid ? Sigmoid(Logit(expert)) : Logit(expert);
      keys[l] = Expert(l) < kRouted ? SortKey<u32>(scores_[l] + Bias(expert)) : kTaken;
      slots_[l] = kUnchosen;
    }
    if constexpr (P::kChosenGroups < P::kGroups) KeepBestGroups(keys);
    for (int slot = 0; slot < P::kChosen; ++slot) {
      const Best best = TakeBest(keys);
      if (slot == 0) top_ = best.score;
      HVM_LANES(kEach) slots_[l] = Expert(l) == best.expert ? slot : slots_[l];
    }
  }

  HVM_INLINE int ExpertIn(int slot) const {
    u32 found = slot < P::kChosen ? 0 : kRouted;
    HVM_LANES(kEach) found = slots_[l] == slot ? Expert(l) : found;
    return Team::Max(found);
  }

  // Stores the token's experts and their weights.
  HVM_INLINE void Store() const {
    f32 scores[kEach];
    f32 sum = 0;
    HVM_LANES(kEach) {
      scores[l] = P::kSigmoid ? scores_[l] : Exp(scores_[l] - top_);
      const bool counts = P::kNormalizesScores ? slots_[l] != kUnchosen : Expert(l) < kRouted;
      sum += counts ? scores[l] : 0;
    }
    const f32 total = P::kSigmoid && !P::kNormalizesScores ? 1 : Team::Sum(sum) + kLeastTotal;
    HVM_LANES(kEach) {
      if (slots_[l] != kUnchosen)
        Put(slots_[l], Expert(l), scores[l] / total * f32(P::kScoreScale));
    }
    if (P::kSlots > P::kChosen && Team::Rank() == 0) {
      Put(P::kChosen, kRouted, P::kLogits > kRouted ? Sigmoid(Logit(P::kLogits - 1)) : 1);
    }
  }

 private:
  static constexpr int kRouted = P::kExperts - (P::kSlots - P::kChosen);
  static constexpr int kEach = (kRouted + Team::kSize - 1) / Team::kSize;
  static constexpr int kUnchosen = -1;
  static constexpr u32 kTaken = 0;            // It is below the key of any number.
  static constexpr f32 kLeastTotal = 1e-20F;  // Sigmoids may all be 0.
  using Keys = u32[kEach];

  struct Best {
    int expert;
    f32 score;
  };

  HVM_INLINE static int Expert(int turn) { return turn * Team::kSize + Team::Rank(); }
  HVM_INLINE static int Group(int turn) { return Expert(turn) / (kRouted / P::kGroups); }

  HVM_INLINE f32 Logit(int column) const {
    return Widen(problem_.logits[token_ * P::kLogits + column]);
  }
  HVM_INLINE f32 Bias(int expert) const {
    if constexpr (requires { problem_.bias; }) return Widen(problem_.bias[expert]);
    return 0;
  }
  HVM_INLINE void Put(int slot, int expert, f32 weight) const {
    problem_.experts[token_ * P::kSlots + slot] = expert;
    problem_.weights[token_ * P::kSlots + slot] = weight;
  }

  HVM_INLINE static Best TakeBest(Keys& keys) {
    u32 top = kTaken;
    HVM_LANES(kEach) top = Max(top, keys[l]);
    top = Team::Max(top);
    u32 inverted = 0;  // The first of equals has the largest.
    HVM_LANES(kEach) inverted = Max(inverted, keys[l] == top ? ~u32(Expert(l)) : 0);
    const int expert = ~Team::Max(inverted);
    HVM_LANES(kEach) keys[l] = Expert(l) == expert ? kTaken : keys[l];
    return {expert, BitCast<f32>(top >> 31 != 0 ? top & 0x7fffffff : ~top)};
  }

  HVM_INLINE static void KeepBestGroups(Keys& keys) {
    u32 merits[P::kGroups];
    for (int group = 0; group < P::kGroups; ++group) {
      Keys members;
      HVM_LANES(kEach) members[l] = Group(l) == group ? keys[l] : kTaken;
      const f32 best = TakeBest(members).score;
      merits[group] = SortKey<u32>(best + TakeBest(members).score);
    }
    for (int group = 0; group < P::kGroups; ++group) {
      int ahead = 0;
      HVM_LANES(P::kGroups) {
        ahead += merits[l] > merits[group] || (merits[l] == merits[group] && l < group);
      }
      HVM_LANES(kEach) keys[l] = ahead >= P::kChosenGroups && Group(l) == group ? kTaken : keys[l];
    }
  }

  const P& problem_;
  i64 token_;
  f32 scores_[kEach];  // For a softmax, the logits, which are in the same order.
  int slots_[kEach];
  f32 top_ = 0;
};

}  // namespace hvm::kernel
