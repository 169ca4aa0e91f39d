// Sampling without a sort, on either target, by the rules in schema/step.h.
//
// Sampling uses the Gumbel-max trick in its exponential form, as a race: each token's time is
// exponential noise over its weight, and the earliest wins. The noise is hashed from the seed, the
// position and the token, so the winner does not depend on how the row is shared out, and a small
// change in the logits seldom changes it.
//
// Top-k finds its threshold by counting. Top-p needs none: if the tokens above the winner already
// hold that share, the race is run again among those alone, which ends with the first of the kept.
//
// Problem: what codegen::SampleView::AddSampler adds.
// Team: kWorkers, which all run this; worker(); and Merge(summary), which gives each the same
// Summary::Merge of them all.
#pragma once

#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

template <typename P, typename Team>
class Sampler {
 public:
  using Index = typename P::Index;

  HVM_INLINE Sampler(const P& problem, Team& team, Index row)
      : problem_(problem), team_(team), row_(row) {
    const i32 count_row = problem.CountRow(row)[0];
    if (count_row >= 0 && count_row < problem.CountRows()) {
      counts_ = problem.counts + i64{count_row} * P::kVocabulary;
    }
    is_adjusted_ = (counts_ != nullptr) | (problem.BiasBegin(row)[0] < problem.BiasEnd(row)[0]);
  }

  HVM_INLINE void Run() {
    const f32 temperature = problem_.Temperature(row_)[0];
    const Survey survey = TakeSurvey();
    const bool draws = temperature > kColdest && survey.best.logit > -Infinity();
    const i32 token = draws ? Draw(survey.best, 1 / temperature) : survey.best.token;
    if (team_.worker() != 0) return;
    problem_.tokens[row_] = token;
    problem_.log_probabilities[row_] =
        problem_.Logit(row_, token)[0] - survey.raw_maximum - Log(survey.raw_sum);
    if (counts_ != nullptr) counts_[token] += 2;
  }

 private:
  static constexpr int kChunk = 16;
  static constexpr int kPivots = 7;
  static constexpr f32 kLargest = 0x1.fffffep127F;
  // Any lower temperature is as good as 0, and may have no reciprocal.
  static constexpr f32 kColdest = 1e-30F;
  using Logits = Pack<f32, kChunk>;

  struct Choice {
    f32 logit;  // After the mask, biases and penalties.
    i32 token;
  };

  struct Survey {
    f32 raw_maximum, raw_sum;  // Of the model's own softmax. The sum shows any NaN or +inf.
    Choice best;

    HVM_INLINE static Survey Merge(Survey a, Survey b) {
      const f32 maximum = Max(a.raw_maximum, b.raw_maximum);
      const bool first = a.best.logit > b.best.logit ||
                         (a.best.logit == b.best.logit && a.best.token < b.best.token);
      return {maximum,
              a.raw_sum * Exp(a.raw_maximum - maximum) + b.raw_sum * Exp(b.raw_maximum - maximum),
              first ? a.best : b.best};
    }
  };

  struct Tally {
    i32 at_least[kPivots];

    HVM_INLINE static Tally Merge(Tally a, Tally b) {
      HVM_LANES(kPivots) a.at_least[l] += b.at_least[l];
      return a;
    }
  };

  struct Race {
    f32 weight;  // Of all who entered.
    f32 time;
    Choice winner;

    HVM_INLINE static Race Merge(Race a, Race b) {
      const bool first = a.time < b.time || (a.time == b.time && a.winner.token < b.winner.token);
      return {a.weight + b.weight, first ? a.time : b.time, first ? a.winner : b.winner};
    }
  };

  // Differences of logits must never be NaN.
  HVM_INLINE static f32 Tame(f32 x) {
    return Select(x > kLargest, kLargest, Select(x != x, -Infinity(), x));
  }

  // Floats as integers in the same order, and back.
  HVM_INLINE static i32 Reorder(i32 bits) { return bits < 0 ? bits ^ kHighest<i32> : bits; }
  HVM_INLINE static i64 RankOf(f32 x) { return Reorder(BitCast<i32>(x)); }
  HVM_INLINE static f32 AtRank(i64 rank) { return BitCast<f32>(Reorder(i32(rank))); }

  // Output `index` of the SplitMix64 generator that starts at `state`.
  HVM_INLINE static u64 RandomBits(u64 state, u32 index) {
    u64 bits = state + (u64{index} + 1) * 0x9e3779b97f4a7c15ULL;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
    return bits ^ bits >> 31;
  }

  // The token of element `i` of the chunk that starts at `first`.
  HVM_INLINE static i32 TokenOf(i32 first, int i) {
    return first + i / P::kLanes * P::kLanes * Team::kWorkers + i % P::kLanes;
  }

  // A vector beyond the end reads the last instead, so that no branch comes between the loads.
  template <typename T, typename Read>
  HVM_INLINE static Pack<T, kChunk> ReadChunk(i32 first, Read read) {
    Pack<T, kChunk> chunk;
    HVM_UNROLL
    for (int i = 0; i < kChunk; i += P::kLanes) {
      const auto vector = read(Min(TokenOf(first, i), P::kVocabulary - P::kLanes));
      HVM_LANES(P::kLanes) chunk[i + l] = vector[l];
    }
    return chunk;
  }

  // The first of the biases from `low` to before `high` that is for `token` or a later one.
  HVM_INLINE i32 FindBias(i32 token, i32 low, i32 high) const {
    if (low < high && problem_.BiasToken(low)[0] >= token) return low;
    while (low < high) {
      const i32 middle = low + (high - low) / 2;
      if (problem_.BiasToken(middle)[0] < token) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  // A vector's bits lie in one word, since its length is a power of two.
  HVM_INLINE Logits Mask(i32 first, Logits logits) const {
    const i32 mask = problem_.MaskRow(row_)[0];
    if (mask < 0 || mask >= problem_.Masks()) return logits;
    const auto allowed = ReadChunk<u32>(first, [&](i32 token) HVM_LAMBDA {
      const u32 word = u32(problem_.MaskWord(mask, token / 32)[0]) >> token % 32;
      Pack<u32, P::kLanes> bits;
      HVM_LANES(P::kLanes) bits[l] = word >> l & 1;
      return bits;
    });
    HVM_LANES(kChunk) logits[l] = Select(allowed[l] != 0, logits[l], -Infinity());
    return logits;
  }

  HVM_INLINE Logits AddBiases(i32 first, Logits logits) const {
    const i32 end = Min<Index>(problem_.BiasEnd(row_)[0], problem_.Biases());
    i32 bias = Max(problem_.BiasBegin(row_)[0], 0);
    for (int i = 0; i < kChunk && bias < end; i += P::kLanes) {
      const i32 vector = TokenOf(first, i);
      for (bias = FindBias(vector, bias, end); bias < end; ++bias) {
        const i32 token = problem_.BiasToken(bias)[0];
        if (token >= vector + P::kLanes) break;
        const f32 value = problem_.BiasValue(bias)[0];
        // An index that is not constant would move the chunk out of registers.
        HVM_LANES(kChunk) {
          if (TokenOf(first, l) == token) logits[l] = Tame(logits[l] + value);
        }
      }
    }
    return logits;
  }

  HVM_INLINE Logits Penalize(i32 first, Logits logits) const {
    const auto counts = ReadChunk<i32>(
        first, [&](i32 token) HVM_LAMBDA { return LoadPack<P::kLanes>(counts_ + token); });
    const f32 repetition = problem_.RepetitionPenalty(row_)[0];
    const f32 presence = problem_.PresencePenalty(row_)[0];
    const f32 frequency = problem_.FrequencyPenalty(row_)[0];
    HVM_LANES(kChunk) {
      if (counts[l] == 0 || logits[l] == -Infinity()) continue;
      const f32 scaled = logits[l] > 0 ? logits[l] / repetition : logits[l] * repetition;
      const i32 times = counts[l] / 2;
      logits[l] = Tame(times == 0 ? scaled : scaled - (presence + f32(times) * frequency));
    }
    return logits;
  }

  // Calls visit(first, raw, adjusted) for this worker's chunks. Beyond the end, logits are -inf.
  template <typename Visit>
  HVM_INLINE void ForEachChunk(Visit visit) const {
    for (i32 first = team_.worker() * P::kLanes; first < P::kVocabulary;
         first += Team::kWorkers * kChunk) {
      Logits raw =
          ReadChunk<f32>(first, [&](i32 token) HVM_LAMBDA { return problem_.Logits(row_, token); });
      Logits logits;
      HVM_LANES(kChunk) {
        raw[l] = Select(TokenOf(first, l) < P::kVocabulary, raw[l], -Infinity());
        logits[l] = Tame(raw[l]);
      }
      if constexpr (P::kHasMasks != 0) logits = Mask(first, logits);
      if (is_adjusted_) {
        logits = AddBiases(first, logits);
        if (counts_ != nullptr) logits = Penalize(first, logits);
      }
      visit(first, raw, logits);
    }
  }

  HVM_INLINE Survey TakeSurvey() const {
    Survey survey = {-kLargest, 0, {-Infinity(), 0}};
    ForEachChunk([&](i32 first, Logits raw, const Logits& logits) HVM_LAMBDA {
      f32 maximum = survey.raw_maximum;
      HVM_LANES(kChunk) {
        if (raw[l] > maximum) maximum = raw[l];
        if (logits[l] > survey.best.logit) survey.best = {logits[l], TokenOf(first, l)};
      }
      if (maximum != survey.raw_maximum) survey.raw_sum *= Exp(survey.raw_maximum - maximum);
      survey.raw_maximum = maximum;
      HVM_LANES(kChunk) raw[l] = Exp(raw[l] - maximum);
      survey.raw_sum += Total(raw);
    });
    return team_.Merge(survey);
  }

  HVM_INLINE static f32 Total(const Logits& terms) {
    f32 total = 0;
    HVM_LANES(kChunk) total += terms[l];
    return total;
  }

  // A bound that the k largest logits and their ties reach, and no other.
  HVM_INLINE f32 FloorOfTop(i32 k, f32 maximum) const {
    i64 low = RankOf(-Infinity());
    for (i64 high = RankOf(maximum) + 1; high - low > 1;) {
      const auto pivot = [low, span = high - low](int i)
                             HVM_LAMBDA { return low + span * (i + 1) / (kPivots + 1); };
      Tally tally = {};
      ForEachChunk([&](i32, const Logits&, const Logits& logits) HVM_LAMBDA {
        HVM_UNROLL
        for (int i = 0; i < kPivots; ++i) {
          const f32 bound = AtRank(pivot(i));
          HVM_LANES(kChunk) tally.at_least[i] += logits[l] >= bound;
        }
      });
      tally = team_.Merge(tally);
      HVM_LANES(kPivots) {
        if (tally.at_least[l] == k) return AtRank(pivot(l));
        if (tally.at_least[l] > k) low = pivot(l);
        if (tally.at_least[l] < k) high = Min(high, pivot(l));
      }
    }
    return AtRank(low);
  }

  // Among the logits from `floor` up, of which `best` is the largest and has weight 1.
  HVM_INLINE Race RunRace(f32 floor, Choice best, f32 coldness) const {
    const u64 seed = u64(u32(problem_.SeedHigh(row_)[0])) << 32 | u32(problem_.SeedLow(row_)[0]);
    const u64 state = RandomBits(RandomBits(seed, 0), problem_.Length(row_)[0]);
    const auto uniform = [&](i32 token) HVM_LAMBDA {
      return (f32(u32(RandomBits(state, token) >> 32)) + 0.5F) * 0x1p-32F;
    };
    const f32 min_p = problem_.MinP(row_)[0];
    Race race = {0, -Log1p(-uniform(best.token)), best};
    ForEachChunk([&](i32 first, const Logits&, const Logits& logits) HVM_LAMBDA {
      Logits weights;
      Logits uniforms;
      HVM_LANES(kChunk) {
        weights[l] = Select(logits[l] >= floor, Exp((logits[l] - best.logit) * coldness), 0.0F);
        uniforms[l] = uniform(TokenOf(first, l));
      }
      race.weight += Total(weights);
      HVM_LANES(kChunk) {
        // As -log(1 - u) is above u, few tokens need the logarithm to be seen to lose.
        if (!(uniforms[l] <= race.time * weights[l]) || weights[l] < min_p) continue;
        const f32 time = -Log1p(-uniforms[l]) / weights[l];
        race = Race::Merge(race, {0, time, {logits[l], TokenOf(first, l)}});
      }
    });
    return team_.Merge(race);
  }

  HVM_INLINE i32 Draw(Choice best, f32 coldness) const {
    const i32 top_k = problem_.TopK(row_)[0];
    const f32 top_p = problem_.TopP(row_)[0];
    const bool limited = top_k > 0 && top_k < P::kVocabulary;
    f32 floor = limited ? Max(FloorOfTop(top_k, best.logit), -kLargest) : -kLargest;
    f32 share = 0;
    i32 token = best.token;
    for (bool first = true;; first = false) {
      const Race race = RunRace(floor, best, coldness);
      if (first) {
        share = top_p * race.weight;
      } else if (race.weight < share) {
        return token;
      }
      token = race.winner.token;
      if (!(top_p < 1) || race.winner.logit == best.logit) return token;
      // Adding 0 turns -0 into +0, so that the next rank is a larger number.
      floor = AtRank(RankOf(race.winner.logit + 0.0F) + 1);
    }
  }

  const P& problem_;
  Team& team_;
  Index row_;
  i32* counts_ = nullptr;
  bool is_adjusted_;  // Whether the row has biases or penalties.
};

}  // namespace hvm::kernel
