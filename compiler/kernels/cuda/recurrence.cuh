// All the steps of a recurrent layer in one launch. A cluster takes 16 rows of the batch in one
// direction. Each warp makes every gate of a few units, so it keeps their states in its registers,
// and with kHeld their weights too. Only the hidden state goes round, through shared memory.
//
// Problem: Element, Cell, the constants that this reads, Steps(), Rows(), Input(direction, time,
// row, gate * kSize + unit), Bias(direction, likewise), Initial(state, direction, row, unit),
// Active(time, row), Write(state, time, direction, row, unit), all but Active on two lanes, and
// `weight`: [direction][8 units][32 of K][gate][lane][8], as two Mmas take it.
#pragma once

#include "compiler/kernels/cuda/warp_product.cuh"

namespace hvm::kernel {

// A cell updates `state`, the hidden one first, from each gate's input x and recurrent product r.
struct RnnCell {
  static constexpr int kGates = 1, kStates = 1;

  HVM_INLINE static void Update(const f32* x, const f32* r, f32* state) {
    state[0] = Tanh(x[0] + r[0]);
  }
};

struct GruCell {
  static constexpr int kGates = 3, kStates = 1;

  HVM_INLINE static void Update(const f32* x, const f32* r, f32* state) {
    const f32 update = Sigmoid(x[0] + r[0]);
    const f32 reset = Sigmoid(x[1] + r[1]);
    const f32 candidate = Tanh(x[2] + reset * r[2]);
    state[0] = candidate + update * (state[0] - candidate);
  }
};

struct LstmCell {
  static constexpr int kGates = 4, kStates = 2;

  HVM_INLINE static void Update(const f32* x, const f32* r, f32* state) {
    const f32 input = Sigmoid(x[0] + r[0]);
    const f32 output = Sigmoid(x[1] + r[1]);
    const f32 forget = Sigmoid(x[2] + r[2]);
    state[1] = forget * state[1] + input * Tanh(x[3] + r[3]);
    state[0] = output * Tanh(state[1]);
  }
};

template <typename P>
class Recurrence {
 public:
  HVM_INLINE explicit Recurrence(const P& problem) : problem_(problem) {}

  HVM_INLINE void Run() {
    const auto weights = HoldWeights();
    WaitForPredecessor();
    ReadInitial();
    // A block's shared memory may be written only once that block has started.
    if constexpr (P::kCluster > 1) SyncCluster();
    ShareHidden(0);
    Inputs next = ReadInputs(0);
    HVM_NO_UNROLL
    for (Index step = 0; step < problem_.Steps(); ++step) {
      const Inputs now = next;
      next = ReadInputs(Min(step + 1, problem_.Steps() - 1));
      Update(now, Multiply(Hidden(step % 2), weights));
      ShareHidden((step + 1) % 2);
      Store(step);
    }
    LaunchDependents();
  }

 private:
  using T = typename P::Element;
  using Index = typename P::Index;
  using Cell = typename P::Cell;
  static constexpr int kGates = Cell::kGates;
  static constexpr int kRounds = CeilDiv(P::kSize, 32);
  static constexpr int kUnits = 8 * P::kTiles;  // A warp's.
  using Tile = SharedTile<T, 16, 32 * kRounds>;
  using Units = Sums<16, kUnits>;
  struct Inputs {
    Units gates[kGates];
    bool active[2];
  };

  HVM_INLINE static Tile Hidden(int buffer) { return {SharedMemory() + buffer * Tile::kBytes}; }
  HVM_INLINE Index Time(Index step) const {
    return P::kReversed || direction_ == 1 ? problem_.Steps() - 1 - step : step;
  }

  // Beyond an edge, a thread reads for the last row or pair of units, and stores nothing.
  HVM_INLINE Index Row(int row) const { return Min(row_ + row, problem_.Rows() - 1); }
  HVM_INLINE int Unit(int column) const { return Min(unit_ + column, P::kSize - 2); }

  template <typename Read>
  HVM_INLINE Units ReadUnits(Read read) const {
    Units units;
    units.ForEachPair([&](int, int row, int column, f32& first, f32& second) {
      const auto pair = read(Row(row), Unit(column));
      first = pair[0], second = pair[1];
    });
    return units;
  }

  HVM_INLINE void ReadInitial() {
    HVM_LANES(Cell::kStates) {
      states_[l] = ReadUnits(
          [&](Index row, int unit) { return problem_.Initial(l, direction_, row, unit); });
    }
    HVM_LANES(kGates) {
      bias_[l] = ReadUnits(
          [&](Index, int unit) { return problem_.Bias(direction_, l * P::kSize + unit); });
    }
  }

  HVM_INLINE Inputs ReadInputs(Index step) const {
    Inputs inputs;
    HVM_LANES(kGates) {
      inputs.gates[l] = ReadUnits([&](Index row, int unit) {
        return problem_.Input(direction_, Time(step), row, l * P::kSize + unit);
      });
    }
    HVM_LANES(2) inputs.active[l] = problem_.Active(Time(step), Row(8 * l + Lane() / 4))[0];
    return inputs;
  }

  // This warp's fragments in order, [tile][round][gate], as a function of their index.
  HVM_INLINE auto HoldWeights() const {
    constexpr int kFragments = P::kTiles * kRounds * kGates;
    const int warp = direction_ * P::kCluster * P::kWarps + unit_ / kUnits;
    const T* const own = problem_.weight + (warp * kFragments * 32 + Lane()) * 8;
    const auto load = [own](int index) {
      return BitCast<Pack<u32, 4>>(LoadPack<8>(own + index * 256));
    };
    if constexpr (P::kHeld) {
      return [held = MakeArray<kFragments>(load)](int index) { return held[index]; };
    } else {
      return load;
    }
  }

  template <typename Weights>
  HVM_INLINE auto Multiply(Tile hidden, const Weights& weights) const {
    auto sums = MakeArray<kGates>([&](int gate) { return bias_[gate]; });
    HVM_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      const auto left = MakeArray<2>([&](int slice) {
        return LoadMatrices<false>(hidden.Chunk(Lane() % 16, 4 * round + 2 * slice + Lane() / 16));
      });
      ForEachTask(repeat<P::kTiles, kGates>(), 0, [&](int, int tile, int gate) {
        const auto right = weights((tile * kRounds + round) * kGates + gate);
        HVM_LANES(2)
        Mma<T>(sums.items[gate].blocks[0][tile], left[l], right[2 * l], right[2 * l + 1]);
      });
    }
    return sums;
  }

  HVM_INLINE void Update(const Inputs& inputs, const Array<Units, kGates>& products) {
    ForEachTask(repeat<P::kTiles, 4>(), 0, [&](int, int tile, int i) {
      const auto x =
          MakeArray<kGates>([&](int gate) { return inputs.gates[gate].blocks[0][tile][i]; });
      const auto r = MakeArray<kGates>([&](int gate) { return products[gate].blocks[0][tile][i]; });
      auto state = MakeArray<Cell::kStates>([&](int s) { return states_[s].blocks[0][tile][i]; });
      Cell::Update(x.items, r.items, state.items);
      if (inputs.active[i / 2]) HVM_LANES(Cell::kStates) states_[l].blocks[0][tile][i] = state[l];
    });
  }

  // With two buffers, one barrier a step keeps the writers from overtaking the readers.
  HVM_INLINE void ShareHidden(int buffer) {
    states_[0].ForEachPair([&](int, int row, int column, f32 first, f32 second) {
      const int unit = unit_ + column;
      if (unit >= 32 * kRounds) return;
      const auto pair =
          unit < P::kSize ? Pack<T, 2>{Narrow<T>(first), Narrow<T>(second)} : Pack<T, 2>{};
      T* const place = Hidden(buffer).Chunk(row, unit / 8) + unit % 8;
      if constexpr (P::kCluster > 1) {
        HVM_LANES(P::kCluster) StorePack(InBlock(l, place), pair);
      } else {
        StorePack(place, pair);
      }
    });
    if constexpr (P::kCluster > 1) {
      SyncCluster();
    } else {
      SyncBlock();
    }
  }

  HVM_INLINE void Store(Index step) {
    HVM_LANES(P::kKept) {
      states_[l].ForEachPair([&](int, int row, int column, f32 first, f32 second) {
        if (row_ + row >= problem_.Rows() || unit_ + column >= P::kSize) return;
        problem_.Write(l, Time(step), direction_, row_ + row,
                       unit_ + column)(Pack<f32, 2>{first, second});
      });
    }
  }

  const P& problem_;
  const int unit_ = (BlockIndex() % P::kCluster * P::kWarps + WarpIndex()) * kUnits;
  const int direction_ = BlockIndex() / P::kCluster % P::kDirections;
  const Index row_ = Index(BlockIndex() / P::kCluster / P::kDirections) * 16;
  Units states_[Cell::kStates];
  Units bias_[kGates];
};

}  // namespace hvm::kernel
