// The host twin of compiler/kernels/cuda/intrinsics.cuh, which it replaces. It faults on what the
// hardware forbids, and delays what the hardware may delay.
#pragma once

#define HVM_INLINE inline
#define HVM_LAMBDA
#define HVM_UNROLL
#define HVM_UNROLL_REDUCTION
#define HVM_NO_UNROLL
#define __global__
#define __launch_bounds__(...)

#include "compiler/kernels/cpu/half.hpp"
#include "compiler/kernels/cpu/math.hpp"
#include "tests/fake_cuda/thread.h"

namespace hvm::kernel {

using fake_cuda::Deferred;
using fake_cuda::Offer;
using fake_cuda::Unit;

static fake_cuda::Thread* const* running;

inline fake_cuda::Thread& Self() { return **running; }

// Calls a kernel with the first of its arguments already `taken`.
template <typename... Parameters>
void Invoke(void (*kernel)(Parameters...), const long* arguments, auto... taken) {
  if constexpr (sizeof...(taken) == sizeof...(Parameters)) {
    kernel((Parameters)taken...);
  } else {
    Invoke(kernel, arguments + 1, taken..., *arguments);
  }
}

// ---- Scalars

inline f32 MaxNumber(f32 a, f32 b) { return __builtin_fmaxf(a, b); }
inline f64 MaxNumber(f64 a, f64 b) { return __builtin_fmax(a, b); }
inline f32 FastDiv(f32 a, f32 b) { return a / b; }
inline f64 FastDiv(f64 a, f64 b) { return a / b; }
inline f32 Exp2(f32 x) { return __builtin_exp2f(x); }
inline f32 FastExp(f32 x) { return __builtin_expf(x); }
inline f64 FastExp(f64 x) { return __builtin_exp(x); }

template <typename T>
[[gnu::noinline]] u32 FmaPairs(u32 a, u32 b, u32 c) {
  const auto half = [](u32 pair, int l) { return f64(Widen(T{u16(pair >> 16 * l)})); };
  Pack<T, 2> result;
  HVM_LANES(2) result[l] = Narrow<T>(half(a, l) * half(b, l) + half(c, l));
  return BitCast<u32>(result);
}

inline u32 MaskAndSet(u32 word, u32 mask, u32 bits) { return (word & mask) | bits; }

// ---- Threads

inline int ThreadIndex() { return Self().index; }
inline int WarpIndex() { return Self().index / 32; }
inline u32 BlockIndex() { return Self().block; }
inline void SyncBlock() { Self().SyncBlock(); }

inline u32 Shuffle(u32 x, int lane) { return Self().Exchange({.word = x})[lane & 31].word; }
inline u32 ShuffleXor(u32 x, int mask) { return Shuffle(x, ThreadIndex() ^ mask); }

inline u32 WarpMax(u32 x) {
  const Offer* const lanes = Self().Exchange({.word = x});
  HVM_LANES(32) x = Max(x, lanes[l].word);
  return x;
}

// For CUDA's own names, which users' kernels have.
inline int BlockThreads() { return Self().threads; }
inline u32 GridBlocks() { return Self().blocks; }
inline u32 ShuffleAmong(u32 mask, u32 x, int lane) {
  if (mask != ~0U) Self().Fault("the fake shuffles only among whole warps");
  return Shuffle(x, lane);
}

inline void LaunchDependents() {}
inline void WaitForPredecessor() { Self().WaitForPredecessor(); }

// ---- Memory

inline void SyncWarp() { Self().Exchange({}); }

inline char* SharedMemory() { return Self().shared; }

inline void AtomicMax(i32* to, i32 x) { *to = Max(*to, x); }
inline i32 AtomicAdd(i32* to, i32 x) { return (*to += x) - x; }

inline void RequireAligned(const void* pointer, u64 alignment) {
  if (u64(pointer) % alignment != 0) Self().Fault("a misaligned address");
}

inline u32 SharedOffset(const void* pointer, u64 bytes) {
  RequireAligned(pointer, bytes);
  const i64 offset = static_cast<const char*>(pointer) - SharedMemory();
  if (offset < 0 || offset + bytes > Self().shared_bytes) {
    Self().Fault("an address outside shared memory");
  }
  return u32(offset);
}

template <int N, typename T>
inline Pack<T, N> LoadPack(const T* from) {
  RequireAligned(from, alignof(Pack<T, N>));
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <int N, typename T>
inline Pack<T, N> LoadPackIf(bool present, const T* from) {
  return present ? LoadPack<N>(from) : Pack<T, N>{};
}

template <typename T, int N>
inline void StorePack(T* to, const Pack<T, N>& pack) {
  RequireAligned(to, alignof(Pack<T, N>));
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

inline void PrefetchToL2(const void* from, int bytes) {
  RequireAligned(from, 16);
  (void)static_cast<const volatile char*>(from)[bytes - 1];
}

// The destination is poisoned at once, so that a thread that still needs it goes wrong too.
[[gnu::noinline]] inline void CopyAsync(void* to, const void* from, bool present) {
  static constexpr char kZeros[16] = {};
  SharedOffset(to, 16);
  if (present) RequireAligned(from, 16);
  const auto finish = [](const Deferred& copy) { __builtin_memcpy(copy.to, copy.first, 16); };
  __builtin_memset(to, fake_cuda::kPoison, 16);
  Self().Defer(Unit::kCopies, {finish, to, present ? from : kZeros});
}

inline void CommitCopies() { Self().Commit(Unit::kCopies); }

template <int kPending>
inline void WaitForCopies() {
  Self().Complete(Unit::kCopies, kPending);
}

// ---- Tensor cores, a warp at a time

template <bool kTranspose>
[[gnu::noinline]] Pack<u32, 4> LoadMatrices(const void* row) {
  SharedOffset(row, 16);
  const int lane = ThreadIndex() & 31;
  const Offer* const rows = Self().Exchange({.address = row});
  Pack<u32, 4> matrices = {};
  for (int i = 0; i < 8; ++i) {
    const int down = kTranspose ? lane % 4 * 2 + i % 2 : lane / 4;
    const int across = kTranspose ? lane / 4 : lane % 4 * 2 + i % 2;
    const u32 element = static_cast<const u16*>(rows[i / 2 * 8 + down].address)[across];
    matrices[i / 2] |= element << (i % 2 * 16);
  }
  // The warp reads as one: no lane may go on to overwrite what another has yet to read.
  Self().Exchange({});
  return matrices;
}

// A tensor core ignores the low bits of an f32.
inline f32 Factor(f32 x) { return BitCast<f32>(BitCast<u32>(x) & ~0x1fffU); }
inline f32 Factor(auto x) { return Widen(x); }

template <typename T>
[[gnu::noinline]] void Mma(f32 (&c)[4], const Pack<u32, 4>& a, u32 b0, u32 b1) {
  constexpr int kEach = 4 / sizeof(T);
  const u32 registers[] = {a[0], a[1], a[2], a[3], b0, b1};
  Offer mine;
  for (int i = 0; i < 6 * kEach; ++i) {
    mine.reals[i] = Factor(reinterpret_cast<const T*>(registers)[i]);
  }
  const int lane = ThreadIndex() & 31;
  const Offer* const lanes = Self().Exchange(mine);
  // Four lanes hold a row of A, or a column of B, and each has a part of both halves of K.
  for (int i = 0; i < 4; ++i) {
    const Offer* const row = lanes + lane / 4 * 4;
    const Offer* const column = lanes + (lane % 4 * 2 + i % 2) * 4;
    f32 sum = 0;
    for (int k = 0; k < 8 * kEach; ++k) {
      const int half = k / kEach / 4, holder = k / kEach % 4, part = k % kEach;
      sum += row[holder].reals[(2 * half + i / 2) * kEach + part] *
             column[holder].reals[(4 + half) * kEach + part];
    }
    c[i] += sum;
  }
}

// ---- Barriers in shared memory

struct Phases {
  u16 arrivals;
  u16 awaited;
  unsigned char parity;
};

inline Phases& PhasesOf(u64* barrier) {
  SharedOffset(barrier, 8);
  return *reinterpret_cast<Phases*>(barrier);
}

inline void Arrive(Phases& phases) {
  if (--phases.awaited == 0) phases = {phases.arrivals, phases.arrivals, u8(phases.parity ^ 1)};
}

inline void InitBarrier(u64* barrier, int arrivals) {
  PhasesOf(barrier) = {u16(arrivals), u16(arrivals), 0};
}
inline void PublishBarriers() {}

inline void ArriveAsWarp(u64* barrier) {
  Self().Exchange({});
  if (ThreadIndex() % 32 == 0) Arrive(PhasesOf(barrier));
}

inline void ArriveAfterReads(u64* barrier) { ArriveAsWarp(barrier); }

inline void ArriveAfterCopies(u64* barrier) {
  CommitCopies();
  WaitForCopies<0>();
  Arrive(PhasesOf(barrier));
}

// It lands with the thread's other copies.
inline void CopyBulk(void* to, const void* from, int bytes, u64*) {
  for (int i = 0; i < bytes; i += 16) {
    CopyAsync(static_cast<char*>(to) + i, static_cast<const char*>(from) + i, true);
  }
}

inline void WaitAtBarrier(u64* barrier, int parity) {
  Self().WaitWhile(&PhasesOf(barrier).parity, parity);
}

inline bool WaitAtBarrierFor(u64* barrier, int parity, int) {
  return PhasesOf(barrier).parity != parity;
}

inline void StreamBulk(void* to, const void* from, int bytes, u64* barrier) {
  CopyBulk(to, from, bytes, barrier);
}
inline void ArriveExpecting(u64* barrier, int) { ArriveAfterCopies(barrier); }

// ---- Clusters

inline void ArriveAtCluster() { Self().ArriveAtCluster(); }
inline void WaitForCluster() { Self().WaitForCluster(); }

inline void SyncCluster() {
  ArriveAtCluster();
  WaitForCluster();
}

template <typename T>
inline T* InBlock(int rank, T* here) {
  return reinterpret_cast<T*>(Self().SharedOf(rank) + SharedOffset(here, alignof(T)));
}

inline void Expect(u64* counter, int bytes) { *counter = bytes; }

inline void Send(int rank, f32* to, u64* counter, f32 first, f32 second) {
  char* const remote = Self().SharedOf(rank);
  StorePack(reinterpret_cast<f32*>(remote + SharedOffset(to, 8)), Pack<f32, 2>{first, second});
  *reinterpret_cast<u64*>(remote + SharedOffset(counter, 8)) -= 8;
}

inline void Receive(u64* counter) {
  ArriveAtCluster();
  WaitForCluster();
  if (*counter != 0) Self().Fault("a block was not sent the bytes that it expects");
}

// ---- Tensor cores, four warps at a time

inline void FenceForWarpgroupMma() {}
inline void BeginWarpgroupMmas() {}
inline void CommitWarpgroupMmas() { Self().Commit(Unit::kProducts); }
inline void Pin(auto&) {}
template <int kCount>
inline void GiveUpRegisters() {}
template <int kCount>
inline void TakeRegisters() {}

template <int kPending>
inline void WaitForWarpgroupMmas() {
  Self().Complete(Unit::kProducts, kPending);
}

// One of the two 16-byte chunks of a row of an operand. The swizzle works on the address's bits.
template <typename T>
inline const T* SwizzledChunk(const void* operand, int row, int chunk) {
  const u64 address = u64(operand) + row * 128 + chunk * 16;
  return reinterpret_cast<const T*>(address ^ (address >> 7 & 7) << 4);
}

template <typename T>
inline auto OperandRow(const void* operand, int row) {
  constexpr int kChunk = 16 / sizeof(T);
  Pack<T, 2 * kChunk> stored;
  for (int i = 0; i < 2; ++i) {
    __builtin_memcpy(&stored[i * kChunk], SwizzledChunk<T>(operand, row, i), 16);
  }
  Pack<f32, 2 * kChunk> factors;
  HVM_LANES(2 * kChunk) factors[l] = Factor(stored[l]);
  return factors;
}

// Of every 128th row, so that the warpgroup covers them all.
inline u64 OperandChecksum(const void* operand, int first_row, int end_row) {
  u64 sum = 0;
  for (int row = first_row; row < end_row; row += 128) {
    for (int i = 0; i < 4; ++i) sum = sum * 31 + SwizzledChunk<u64>(operand, row, i / 2)[i % 2];
  }
  return sum;
}

template <typename T, int kColumns, bool kAdds = true>
[[gnu::noinline]] void WarpgroupMma(f32 (&c)[kColumns / 8][4], const T* a, const T* b) {
  static constexpr auto kChecksum = [](const void* a, const void* b) {
    const int thread = ThreadIndex() % 128;
    const int row = thread / 32 * 16 + thread % 16;
    return OperandChecksum(a, row, row + 1) * 31 + OperandChecksum(b, thread, kColumns);
  };
  const auto finish = [](const Deferred& product) {
    if (kChecksum(product.first, product.second) != product.checksum) {
      Self().Fault("an operand of a wgmma changed before it was waited for");
    }
    const int lane = ThreadIndex() & 31;
    const int row = ThreadIndex() % 128 / 32 * 16 + lane / 4;
    const auto upper = OperandRow<T>(product.first, row);
    const auto lower = OperandRow<T>(product.first, row + 8);
    for (int j = 0; j < kColumns / 4; ++j) {
      const auto column = OperandRow<T>(product.second, j / 2 * 8 + lane % 4 * 2 + j % 2);
      f32* const sums = static_cast<f32*>(product.to) + j / 2 * 4 + j % 2;
      f32 first = 0, second = 0;
      HVM_LANES(32 / int(sizeof(T))) first += upper[l] * column[l], second += lower[l] * column[l];
      sums[0] = kAdds ? sums[0] + first : first;
      sums[2] = kAdds ? sums[2] + second : second;
    }
  };
  if (SharedOffset(a, 16) % 1024 >= 128 || SharedOffset(b, 16) % 1024 >= 128) {
    Self().Fault("an operand of a wgmma starts within a group of eight rows");
  }
  Self().Defer(Unit::kProducts, {finish, c, a, b, kChecksum(a, b)});
}

// Unlike the real one, it takes effect at once.
template <int kColumns, typename T>
[[gnu::noinline]] void WarpgroupMmaDown(f32 (*c)[4], const Pack<u32, 4>& a, const T* b) {
  if (SharedOffset(b, 16) % 1024 != 0) Self().Fault("an operand of a wgmma starts within a panel");
  const int lane = ThreadIndex() & 31;
  for (int block = 0; block < kColumns / 8; ++block) {
    Pack<T, 4> column;
    HVM_LANES(4) column[l] = SwizzledChunk<T>(b, l / 2 * 8 + lane % 4 * 2 + l % 2, block)[lane / 4];
    const auto words = BitCast<Pack<u32, 2>>(column);
    Mma<T>(c[block], a, words[0], words[1]);
  }
}

// The sums change at once, but `b` must stay as it is until the wait.
template <typename T, int kColumns>
[[gnu::noinline]] void WarpgroupMmaHeld(f32 (&c)[kColumns / 8][4], const Pack<u32, 4>& a,
                                        const T* b) {
  static constexpr auto kChecksum = [](const void* b) {
    return OperandChecksum(b, ThreadIndex() % 128, kColumns);
  };
  const auto finish = [](const Deferred& product) {
    if (kChecksum(product.second) != product.checksum) {
      Self().Fault("an operand of a wgmma changed before it was waited for");
    }
  };
  if (SharedOffset(b, 16) % 1024 >= 128) Self().Fault("a wgmma starts within a group of rows");
  const int lane = ThreadIndex() & 31;
  for (int j = 0; j < kColumns / 8; ++j) {
    const auto pair = [&](int chunk) {
      return SwizzledChunk<u32>(b, 8 * j + lane / 4, chunk)[lane % 4];
    };
    Mma<T>(c[j], a, pair(0), pair(1));
  }
  Self().Defer(Unit::kProducts, {finish, c, nullptr, b, kChecksum(b)});
}

}  // namespace hvm::kernel

#include "compiler/kernels/cpu/cuda_builtins.hpp"
