#include "compiler/weights/grid_search.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace hvm::weights {
namespace {

// Each lane of a vector is one group, and never meets another. No vector is an argument or a result
// but by reference or in a struct, as the calling convention of wide ones depends on the target.
template <typename Floats>
class GridSearch {
 public:
  static constexpr size_t kLanes = sizeof(Floats) / sizeof(float);

  // Takes up to kLanes whole groups, or one short one.
  GridSearch(std::span<const float> weights, float scale)
      : count_(static_cast<int>(std::min<size_t>(weights.size(), kGroupSize))) {
    const size_t last = weights.size() / count_ - 1;
    const float* starts[kLanes];
    for (size_t l = 0; l < kLanes; ++l) starts[l] = &weights[std::min(l, last) * kGroupSize];
    for (int i = 0; i < kGroupSize; ++i) {
      Floats x = {};
#pragma GCC unroll 8
      for (size_t l = 0; l < kLanes; ++l) x[l] = starts[l][i < count_ ? i : 0];
      values_[i] = x / scale;
    }
    low_ = high_ = values_[0];
    for (const Floats& x : values_) {
      low_ = low_ < x ? low_ : x;
      high_ = high_ > x ? high_ : x;
    }
    middle_ = (low_ + high_) / 2;
    for (int i = 0; i < kGroupSize; ++i) centred_[i] = values_[i] - middle_;
    sum_ = Add([&](int i, Sums& sums) { sums.values += centred_[i]; }).values;
  }

  void Run(std::span<Group> groups) const {
    // In steps of the plain grid.
    constexpr std::array kInsets = {-0.3F, 0.0F, 0.3F, 0.6F};
    const Levels plain = Between(low_, high_);
    Fit best = {plain.step, plain.offset, Floats{} + std::numeric_limits<float>::infinity()};
    for (const float below : kInsets) {
      for (const float above : kInsets) {
        best.Improve(Refit(Between(low_ + below * plain.step, high_ - above * plain.step)));
      }
    }
    Fit chosen = Storable(plain.step, plain.offset);
    chosen.Improve(Storable(best.step, best.offset));
    Store({chosen.step, chosen.offset}, groups);
  }

 private:
  using Ints = decltype(Floats{} < Floats{});
  static constexpr float kLastCode = 15;

  struct Levels {
    Floats step;
    Floats offset;
    Floats inverse = step > 0x1p-100F ? 1 / step : Floats{};
    // As constants, GCC would clamp to these by comparing and blending.
    Floats first = inverse * 0;
    Floats last = first + kLastCode;

    // To the nearest code, or the even one of two.
    void Round(const Floats& x, Floats& code) const {
      code = (x - offset) * inverse;
      code = code > first ? code : first;
      code = code < last ? code : last;
      code = (code + 0x1.8p23F) - 0x1.8p23F;
    }
  };

  struct Fit {
    Floats step;
    Floats offset;
    Floats error;

    void Improve(const Fit& other) {
      const Ints better = other.error < error;
      step = better ? other.step : step;
      offset = better ? other.offset : offset;
      error = better ? other.error : error;
    }
  };

  struct Sums {
    Floats values = {};
    Floats codes = {};
    Floats squares = {};

    Sums operator+(const Sums& more) const {
      return {values + more.values, codes + more.codes, squares + more.squares};
    }
  };

  static Levels Between(const Floats& low, const Floats& high) {
    return {(high - low) / kLastCode, low};
  }

  // Calls add(i, sums) for each place in a group. Four short sums round less than a long one.
  template <typename AddOne>
  Sums Add(AddOne add) const {
    const auto quarter = [&](int first) {
      Sums sums;
#pragma GCC unroll 4
      for (int i = first; i < count_; i += 4) add(i, sums);
      return sums;
    };
    return (quarter(0) + quarter(1)) + (quarter(2) + quarter(3));
  }

  // Its error is less a constant that is the same for every grid.
  Fit Refit(const Levels& grid) const {
    const auto [products, codes, squares] = Add([&](int i, Sums& sums) {
      Floats code;
      grid.Round(values_[i], code);
      sums.values += code * centred_[i];
      sums.codes += code;
      sums.squares += code * code;
    });
    const auto count = static_cast<float>(count_);
    const Floats mean_code = codes / count;
    const Floats variance = squares - mean_code * codes;
    const Floats covariance = products - mean_code * sum_;
    const Floats step = variance > 0 ? covariance / variance : Floats{};
    return {step, middle_ + sum_ / count - step * mean_code, -step * covariance};
  }

  // To bf16 and then to f16, which at these magnitudes moves only its subnormals.
  static void Narrow(Floats& x) {
    const Ints bits = Ints(x) & 0x7fffffff;
    const auto size = Floats((bits + 0x7fff + (bits >> 16 & 1)) & ~0xffff);
    x = Floats(Ints(size < 0x1p-14F ? (size + 0.5F) - 0.5F : size) | (Ints(x) ^ bits));
  }

  // The nearest grid that both two-byte floats hold.
  Fit Storable(const Floats& step, const Floats& offset) const {
    Fit fit = {step, offset};
    Narrow(fit.step);
    Narrow(fit.offset);
    const Levels grid = {fit.step, fit.offset};
    const Sums errors = Add([&](int i, Sums& sums) {
      Floats code;
      grid.Round(values_[i], code);
      const Floats error = code * grid.step + grid.offset - values_[i];
      sums.squares += error * error;
    });
    fit.error = errors.squares;
    return fit;
  }

  void Store(const Levels& grid, std::span<Group> groups) const {
    Ints words[kGroupSize / 4] = {};
#pragma GCC unroll 4
    for (int i = 0; i < kGroupSize; ++i) {
      Floats code;
      grid.Round(values_[i], code);
      words[i / 4] |= __builtin_convertvector(code, Ints) << (i % 4 * 8);
    }
    for (size_t l = 0; l < groups.size(); ++l) {
      groups[l].grids[0] = {grid.step[l], grid.offset[l]};
      for (size_t i = 0; i < kGroupSize / 4; ++i) {
        const int32_t word = words[i][l];
        std::memcpy(&groups[l].codes[4 * i], &word, sizeof(word));
      }
    }
  }

  Floats values_[kGroupSize];  // A short group is filled up with its first.
  Floats centred_[kGroupSize];
  Floats low_;
  Floats high_;
  Floats middle_;
  Floats sum_;  // Of centred_.
  int count_;
};

template <typename Floats>
void SearchInLanes(std::span<const float> weights, float scale, std::span<Group> groups) {
  for (size_t done = 0; done < groups.size();) {
    const std::span rest = weights.subspan(done * kGroupSize);
    const auto count = std::clamp<size_t>(rest.size() / kGroupSize, 1, GridSearch<Floats>::kLanes);
    GridSearch<Floats>(rest.first(std::min(rest.size(), count * kGroupSize)), scale)
        .Run(groups.subspan(done, count));
    done += count;
  }
}

[[gnu::flatten]] void SearchInFours(std::span<const float> weights, float scale,
                                    std::span<Group> groups) {
  SearchInLanes<float __attribute__((vector_size(16)))>(weights, scale, groups);
}

#ifdef __x86_64__
[[gnu::flatten, gnu::target("avx2")]] void SearchInEights(std::span<const float> weights,
                                                          float scale, std::span<Group> groups) {
  SearchInLanes<float __attribute__((vector_size(32)))>(weights, scale, groups);
  // GCC leaves this out below -O2, and the narrower code that follows then crawls.
  __builtin_ia32_vzeroupper();
}
#endif

}  // namespace

void SearchGrids(std::span<const float> weights, float scale, std::span<Group> groups) {
#ifdef __x86_64__
  if (groups.size() > 4 && __builtin_cpu_supports("avx2")) {
    return SearchInEights(weights, scale, groups);
  }
#endif
  SearchInFours(weights, scale, groups);
}

}  // namespace hvm::weights
