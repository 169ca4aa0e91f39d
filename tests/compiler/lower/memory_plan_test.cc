#include "compiler/lower/memory_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

namespace hvm::lower {
namespace {

using ir::Dim;

Dim Batch() { return Dim::Symbol("batch", {}, 1); }
Dim Length() { return Dim::Symbol("length", {}, 128); }

// A plan at one shape.
class Layout {
 public:
  Layout(const MemoryPlan& plan, int64_t batch, int64_t length)
      : values_{{"batch", batch}, {"length", length}} {
    for (const auto& [symbol, values] : plan.maxima) {
      int64_t largest = 0;
      for (const Dim& value : values) largest = std::max(largest, (*this)(value));
      values_[symbol.atom()->name] = largest;
    }
  }

  int64_t operator()(const Dim& dim) const {
    const auto value = [&](const ir::Atom& symbol) { return Dim(values_.at(symbol.name)); };
    return ir::Substitute(dim, value).constant().value();
  }

  int64_t PeakOfLiveBytes(const std::vector<Buffer>& buffers) const {
    std::map<int, int64_t> live;
    int64_t peak = 0;
    for (const Buffer& buffer : buffers) {
      const int64_t bytes = (*this)(ir::RoundUp(buffer.bytes, kBufferAlignment));
      for (int at = buffer.first; at <= buffer.last; ++at) peak = std::max(peak, live[at] += bytes);
    }
    return peak;
  }

 private:
  std::map<std::string, int64_t> values_;
};

std::vector<Buffer> RandomBuffers(std::mt19937& random) {
  const std::vector<Dim> counts = {1,
                                   Batch(),
                                   Length(),
                                   Batch() * Length(),
                                   Batch() * Length() * Length(),
                                   (Length() + 1) / 2,
                                   ir::Max(100 - Length(), 0),
                                   Length() % 7};
  std::vector<Buffer> buffers(1 + random() % 30);
  for (Buffer& buffer : buffers) {
    buffer.bytes = counts[random() % counts.size()] * static_cast<int64_t>(1 + random() % 600);
    buffer.first = static_cast<int>(random() % 20);
    buffer.last = buffer.first + static_cast<int>(random() % (random() % 4 == 0 ? 20 : 3));
  }
  return buffers;
}

// Each layer: QKV, attention, projection, norm, the wide hidden layer, projection, norm.
std::vector<Buffer> Encoder(int layers, bool stores_scores) {
  const Dim tokens = Batch() * Length();
  const Dim hidden = 2 * 768 * tokens;
  std::vector<Buffer> buffers = {{4 * tokens, 0, 8 * layers}};
  for (int at = 0; at < 8 * layers; at += 8) {
    buffers.insert(buffers.end(), {{hidden, at, at + 4},
                                   {3 * hidden, at + 1, at + 3},
                                   {hidden, at + 3, at + 4},
                                   {hidden, at + 4, at + 5},
                                   {hidden, at + 5, at + 7},
                                   {4 * hidden, at + 6, at + 7},
                                   {hidden, at + 7, at + 8}});
    if (stores_scores) buffers.push_back({2 * 12 * tokens * Length(), at + 2, at + 3});
  }
  return buffers;
}

TEST(MemoryPlan, KeepsLiveBuffersApartAtEveryShape) {
  for (int seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::vector<Buffer> buffers = RandomBuffers(random);
    const MemoryPlan plan = PlanMemory(buffers, "max");
    for (const int64_t length : {0, 1, 13, 128, 3001}) {
      const Layout at(plan, static_cast<int64_t>(random() % 40), length);
      std::vector<std::pair<int64_t, int64_t>> spans;
      for (size_t a = 0; a < buffers.size(); ++a) {
        const int64_t begin = at(plan.offsets[a]);
        const int64_t end = begin + at(buffers[a].bytes);
        ASSERT_TRUE(begin >= 0 && begin % kBufferAlignment == 0 && end <= at(plan.bytes));
        for (size_t b = 0; b < a; ++b) {
          if (buffers[a].last < buffers[b].first || buffers[b].last < buffers[a].first) continue;
          ASSERT_TRUE(end <= spans[b].first || spans[b].second <= begin) << a << " and " << b;
        }
        spans.emplace_back(begin, end);
      }
    }
  }
}

TEST(MemoryPlan, FitsAnEncoderFromOneTokenToALargeBatch) {
  for (const bool stores_scores : {false, true}) {
    const std::vector<Buffer> buffers = Encoder(12, stores_scores);
    const MemoryPlan plan = PlanMemory(buffers, "max");
    for (const auto& [batch, length] : {std::pair(1, 1), {1, 128}, {3, 77}, {32, 512}}) {
      const Layout at(plan, batch, length);
      EXPECT_LE(at(plan.bytes), 1.15 * at.PeakOfLiveBytes(buffers)) << batch << " x " << length;
    }
  }
}

TEST(MemoryPlan, NeedsNoMoreArithmeticForMoreLayers) {
  EXPECT_EQ(PlanMemory(Encoder(48, true), "max").maxima.size(),
            PlanMemory(Encoder(4, true), "max").maxima.size());
}

TEST(MemoryPlan, TakesNoMaximumOfSizesThatItCanCompare) {
  const MemoryPlan plan = PlanMemory({{256 * Length(), 0, 0}, {512 * Length(), 1, 1}}, "max");
  EXPECT_TRUE(plan.maxima.empty());
  EXPECT_EQ(ToString(plan.bytes), "512*length");
}

}  // namespace
}  // namespace hvm::lower
