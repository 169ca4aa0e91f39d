// Task mappings assign a grid of tasks to workers, so that a tiling is one line:
//
//   spatial<4, 8>()                    32 workers, each with one task of a 4 x 8 grid
//   repeat<2, 2>()                     one worker, with four tasks in turn
//   repeat<2, 2>() * spatial<4, 8>()   the second inside each task of the first: an 8 x 16 grid
//   cover<10, 6, 32>()                 a 10 x 6 grid dealt out to 32 workers, the last turn short
//
// Users' kernels rely on these too: see custom.hpp. A target's prelude comes before this.
#pragma once

namespace hvm::kernel {

template <Whole T, Whole U>
HVM_INLINE constexpr T CeilDiv(T a, U b) {
  return (a + b - 1) / b;
}

struct Task {
  int row;
  int column;
};

template <int Rows, int Columns, int Workers>
struct Cover {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr int kWorkers = Workers;
  static constexpr int kTurns = CeilDiv(Rows * Columns, Workers);

  HVM_INLINE static Task At(u32 worker, int turn) {
    if constexpr (Workers % Columns == 0) {
      return {turn * (Workers / Columns) + int(worker / Columns), int(worker % Columns)};
    } else {
      const u32 index = turn * Workers + worker;
      return {int(index / Columns), int(index % Columns)};
    }
  }
};

template <typename Outer, typename Inner>
struct Nested {
  static constexpr int kRows = Outer::kRows * Inner::kRows;
  static constexpr int kColumns = Outer::kColumns * Inner::kColumns;
  static constexpr int kWorkers = Outer::kWorkers * Inner::kWorkers;
  static constexpr int kTurns = Outer::kTurns * Inner::kTurns;
  static_assert(kWorkers * kTurns == kRows * kColumns, "a short turn cannot be nested");

  HVM_INLINE static Task At(u32 worker, int turn) {
    const Task outer = Outer::At(worker / Inner::kWorkers, turn / Inner::kTurns);
    const Task inner = Inner::At(worker % Inner::kWorkers, turn % Inner::kTurns);
    return {outer.row * Inner::kRows + inner.row, outer.column * Inner::kColumns + inner.column};
  }
};

template <int Rows, int Columns, int Workers>
using cover = Cover<Rows, Columns, Workers>;
template <int Rows, int Columns>
using spatial = Cover<Rows, Columns, Rows * Columns>;
template <int Rows, int Columns>
using repeat = Cover<Rows, Columns, 1>;

template <typename Outer, typename Inner>
  requires(Outer::kTurns > 0 && Inner::kTurns > 0)
HVM_INLINE constexpr Nested<Outer, Inner> operator*(Outer, Inner) {
  return {};
}

// Whether the worker has a task at this turn.
template <typename Mapping>
HVM_INLINE bool HasTask(Mapping, int worker, int turn) {
  return (turn + 1) * Mapping::kWorkers <= Mapping::kRows * Mapping::kColumns ||
         Mapping::At(worker, turn).row < Mapping::kRows;
}

// Calls visit(turn, row, column) for each of the worker's tasks, unrolled.
template <typename Mapping, typename Visit>
HVM_INLINE void ForEachTask(Mapping mapping, int worker, Visit visit) {
  HVM_UNROLL
  for (int turn = 0; turn < Mapping::kTurns; ++turn) {
    const Task task = Mapping::At(worker, turn);
    if (HasTask(mapping, worker, turn)) visit(turn, task.row, task.column);
  }
}

}  // namespace hvm::kernel
