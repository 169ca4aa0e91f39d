#include "compiler/tune/search.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_split.h"

namespace hvm::tune {
namespace {

struct Round {
  size_t candidates;
  double margin;  // Over the best time so far, beyond which a prediction is hopeless.
};
constexpr auto kRounds = std::to_array<Round>({{20, 0}, {20, 1.5}, {30, 1.3}, {30, 1.2}});
// How much more an observation counts for each trait that it shares.
constexpr double kLikeness = 4;
constexpr double kTick = 1e-3;  // Microseconds. It keeps a ratio of times finite.

}  // namespace

int Search::Rounds(int search_space) { return search_space == 1 ? 1 : kRounds.size(); }

void Search::Add(const std::string& name, double estimate) {
  entries_.push_back({absl::StrSplit(name, absl::ByAnyChar(", "), absl::SkipEmpty()), estimate});
}

double Search::Predict(const Entry& entry) const {
  double weights = 0;
  double errors = 0;
  for (const Entry& other : entries_) {
    if (!other.microseconds) continue;
    const auto shared = std::ranges::count_if(entry.traits, [&](const std::string& trait) {
      return std::ranges::find(other.traits, trait) != other.traits.end();
    });
    const double weight = std::pow(kLikeness, shared);
    weights += weight;
    errors += weight * std::log((*other.microseconds + kTick) / (other.estimate + kTick));
  }
  return (entry.estimate + kTick) * (weights == 0 ? 1 : std::exp(errors / weights));
}

std::vector<size_t> Search::Next(int round) {
  double limit = std::numeric_limits<double>::infinity();
  for (const size_t best : Leaders(1)) {
    limit = kRounds.at(round).margin * entries_[best].microseconds.value_or(0);
  }
  std::vector<std::pair<double, size_t>> hopeful;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].given) continue;
    if (const double time = Predict(entries_[i]); time <= limit) hopeful.emplace_back(time, i);
  }
  std::ranges::sort(hopeful);
  hopeful.resize(std::min(hopeful.size(), kRounds.at(round).candidates));
  std::vector<size_t> next;
  for (const auto& [time, index] : hopeful) {
    entries_[index].given = true;
    next.push_back(index);
  }
  return next;
}

void Search::Observe(size_t candidate, double microseconds) {
  entries_.at(candidate).microseconds = microseconds;
}

std::vector<size_t> Search::Leaders(size_t count) const {
  std::vector<size_t> leaders;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].microseconds) leaders.push_back(i);
  }
  std::ranges::stable_sort(leaders, {}, [&](size_t i) { return entries_[i].microseconds; });
  leaders.resize(std::min(leaders.size(), count));
  return leaders;
}

}  // namespace hvm::tune
