// All that the CUDA templates need of the GPU and its compiler, and so all of their inline PTX. The
// tests run the templates on the host by putting a twin of this one header in its place.
#pragma once

#define HVM_INLINE __forceinline__
#define HVM_LAMBDA
#define HVM_UNROLL _Pragma("unroll")
#define HVM_UNROLL_REDUCTION _Pragma("unroll")
#define HVM_NO_UNROLL _Pragma("unroll 1")

#include "compiler/kernels/common/prelude.h"

namespace hvm::kernel {

// ---- Scalars

HVM_INLINE f32 Widen(f16 x) {
  f32 wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

HVM_INLINE f32 Widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

HVM_INLINE f16 ToF16(f32 x) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
  return narrow;
}

HVM_INLINE bf16 ToBF16(f32 x) {
  bf16 narrow;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(x));
#else
  const u32 bits = __float_as_uint(x);
  narrow.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return narrow;
}

// clang-format off
#define HVM_MATH(Name, name)                          \
  HVM_INLINE f32 Name(f32 x) { return ::name##f(x); } \
  HVM_INLINE f64 Name(f64 x) { return ::name(x); }
HVM_MATH(Abs, fabs) HVM_MATH(Floor, floor) HVM_MATH(Ceil, ceil) HVM_MATH(Rint, rint)
HVM_MATH(Sqrt, sqrt) HVM_MATH(Exp, exp) HVM_MATH(Expm1, expm1) HVM_MATH(Log, log)
HVM_MATH(Log1p, log1p) HVM_MATH(Erf, erf) HVM_MATH(Sin, sin) HVM_MATH(Cos, cos) HVM_MATH(Tan, tan)
HVM_MATH(Asin, asin) HVM_MATH(Acos, acos) HVM_MATH(Atan, atan) HVM_MATH(Sinh, sinh)
HVM_MATH(Cosh, cosh) HVM_MATH(Tanh, tanh) HVM_MATH(Asinh, asinh) HVM_MATH(Acosh, acosh)
HVM_MATH(Atanh, atanh)
#undef HVM_MATH
HVM_INLINE f32 RoundedMul(f32 a, f32 b) { return __fmul_rn(a, b); }
HVM_INLINE f64 RoundedMul(f64 a, f64 b) { return __dmul_rn(a, b); }
HVM_INLINE f32 Rem(f32 a, f32 b) { return ::fmodf(a, b); }
HVM_INLINE f64 Rem(f64 a, f64 b) { return ::fmod(a, b); }
HVM_INLINE f32 Pow(f32 a, f32 b) { return ::powf(a, b); }
HVM_INLINE f64 Pow(f64 a, f64 b) { return ::pow(a, b); }

// The larger, ignoring a NaN.
HVM_INLINE f32 MaxNumber(f32 a, f32 b) { return ::fmaxf(a, b); }
HVM_INLINE f64 MaxNumber(f64 a, f64 b) { return ::fmax(a, b); }
// Good to a few units in the last place, for a divisor of ordinary size.
HVM_INLINE f32 FastDiv(f32 a, f32 b) { return __fdividef(a, b); }
HVM_INLINE f64 FastDiv(f64 a, f64 b) { return a / b; }
// clang-format on

// An instruction for each lane, or two among infinities: times 0 those are NaN, and are passed
// over.
template <bool kAmongInfinities, int N>
HVM_INLINE bool OverflowsF16(const Pack<f32, N>& x) {
  const auto size = [&](int l) { return Abs(kAmongInfinities ? x[l] * 0 + x[l] : x[l]); };
  f32 largest = size(0);
  HVM_LANES(N - 1) largest = MaxNumber(largest, size(l + 1));
  return (largest >= kF16Overflow) & (largest < Infinity());
}

HVM_INLINE f32 Exp2(f32 x) {
  f32 power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// For softmax, where x <= 0 and the error shrinks with the result.
HVM_INLINE f32 FastExp(f32 x) { return Exp2(x * 1.44269504F); }
HVM_INLINE f64 FastExp(f64 x) { return ::exp(x); }

// IEEE division and expf would each take a branch, and several times as long.
HVM_INLINE f32 Sigmoid(f32 x) { return FastDiv(1.0F, 1 + Exp2(x * -1.44269504F)); }
HVM_INLINE f64 Sigmoid(f64 x) { return 1 / (1 + Exp(-x)); }

// A minimax fit of the tail's logarithm, which falls all the way: within 2e-7, at half erff's cost.
HVM_INLINE f32 NormalCdf(f32 x) {
  constexpr f32 kFit[] = {3.38983023e-05F, -0.000161419993F, -0.000193261666F, 0.00713178544F,
                          -0.0525392694F,  -0.459195676F,    -1.15110641F,     -1.0F};
  f32 log_tail = -2.35748294e-06F;
  HVM_LANES(8) log_tail = log_tail * Abs(x) + kFit[l];
  return x < 0 ? Exp2(log_tail) : 1 - Exp2(log_tail);
}
HVM_INLINE f64 NormalCdf(f64 x) { return ::normcdf(x); }

#if __CUDA_ARCH__ >= 800
HVM_INLINE f32 Max(f32 a, f32 b) {
  f32 larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}
#endif

// a * b + c on two-byte floats that come in pairs, rounded once. For bf16 it needs sm_80.
template <typename T>
HVM_INLINE u32 FmaPairs(u32 a, u32 b, u32 c) {
  if constexpr (kSame<T, f16>) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  if constexpr (kSame<T, bf16>) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

// (word & mask) | bits, which the compiler would make two instructions of if both are constants.
HVM_INLINE u32 MaskAndSet(u32 word, u32 mask, u32 bits) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
}

// ---- Threads

HVM_INLINE int ThreadIndex() { return threadIdx.x; }
// The shuffle shows the compiler that it is the same in every lane.
HVM_INLINE int WarpIndex() { return __shfl_sync(~0U, threadIdx.x / 32, 0) & 31; }
HVM_INLINE u32 BlockIndex() { return blockIdx.x; }
HVM_INLINE void SyncBlock() { __syncthreads(); }
HVM_INLINE void SyncWarp() { __syncwarp(); }

// The whole warp takes part in each of these.
HVM_INLINE u32 ShuffleXor(u32 x, int mask) { return __shfl_xor_sync(~0U, x, mask); }
HVM_INLINE u32 Shuffle(u32 x, int lane) { return __shfl_sync(~0U, x, lane); }

HVM_INLINE u32 WarpMax(u32 x) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0U, x);
#else
  HVM_LANES(5) x = Max(x, ShuffleXor(x, 1 << l));
  return x;
#endif
}

// Lets the next kernel start. It still waits for this one to end before it touches activations.
HVM_INLINE void LaunchDependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Before this, a kernel may read weights and nothing else, and may write no global memory.
HVM_INLINE void WaitForPredecessor() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// ---- Memory

template <int kBytes>
struct Word;
// clang-format off
template <> struct Word<1> { using Type = u8; };
template <> struct Word<2> { using Type = u16; };
template <> struct Word<4> { using Type = u32; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };
// clang-format on

// A pack as the widest words that its alignment allows.
template <typename P>
using Words = Pack<typename Word<alignof(P)>::Type, sizeof(P) / alignof(P)>;

template <int N, typename T>
HVM_INLINE Pack<T, N> LoadPack(const T* from) {
  return BitCast<Pack<T, N>>(*reinterpret_cast<const Words<Pack<T, N>>*>(from));
}

// Zeros, unless it is `present`. The choice is between whole words, or each two-byte element would
// be taken out, chosen and put back.
template <int N, typename T>
HVM_INLINE Pack<T, N> LoadPackIf(bool present, const T* from) {
  Words<Pack<T, N>> words = {};
  if (present) words = *reinterpret_cast<const Words<Pack<T, N>>*>(from);
  return BitCast<Pack<T, N>>(words);
}

template <typename T, int N>
HVM_INLINE void StorePack(T* to, const Pack<T, N>& pack) {
  *reinterpret_cast<Words<Pack<T, N>>*>(to) = BitCast<Words<Pack<T, N>>>(pack);
}

HVM_INLINE void AtomicMax(i32* to, i32 x) { atomicMax(to, x); }
// Gives what was there before.
HVM_INLINE i32 AtomicAdd(i32* to, i32 x) { return atomicAdd(to, x); }

// The block's shared memory, aligned to 1024 bytes.
HVM_INLINE char* SharedMemory() {
  extern __shared__ __align__(1024) char shared[];
  return shared;
}

HVM_INLINE u32 SharedAddress(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// A hint, for a multiple of 16 bytes.
HVM_INLINE void PrefetchToL2(const void* from, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
#endif
}

// Starts to copy 16 bytes to shared memory or, if they are not `present`, to write zeros there.
HVM_INLINE void CopyAsync(void* to, const void* from, bool present) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(SharedAddress(to)), "l"(from),
               "r"(present ? 16 : 0)
               : "memory");
#else
  *static_cast<uint4*>(to) = present ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

// Closes a group of this thread's copies.
HVM_INLINE void CommitCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the newest `kPending` groups.
template <int kPending>
HVM_INLINE void WaitForCopies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// ---- Tensor cores, a warp at a time (sm_80)

// Loads four 8 x 16-byte matrices. Lane i gives the address of row i % 8 of matrix i / 8.
template <bool kTranspose>
HVM_INLINE Pack<u32, 4> LoadMatrices(const void* row) {
  Pack<u32, 4> m;
#define HVM_LDMATRIX(transpose)                                                             \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" transpose ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])                             \
               : "r"(SharedAddress(row))                                                    \
               : "memory")
  if constexpr (kTranspose) {
    HVM_LDMATRIX(".trans");
  } else {
    HVM_LDMATRIX("");
  }
#undef HVM_LDMATRIX
  return m;
}

// c[16 x 8] += a[16 x 32 bytes] * b[32 bytes x 8]. With f32, the products are in tf32.
template <typename T>
HVM_INLINE void Mma(f32 (&c)[4], const Pack<u32, 4>& a, u32 b0, u32 b1) {
#define HVM_MMA(shape, type)                                       \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type      \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<T, f16>) HVM_MMA("m16n8k16", "f16");
  if constexpr (kSame<T, bf16>) HVM_MMA("m16n8k16", "bf16");
  if constexpr (kSame<T, f32>) HVM_MMA("m16n8k8", "tf32");
#undef HVM_MMA
}

// ---- Barriers in shared memory (sm_90). A phase ends when its arrivals and its bytes are all in.

HVM_INLINE void InitBarrier(u64* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(SharedAddress(barrier)),
               "r"(arrivals)
               : "memory");
}

// Shows this thread's new barriers to TMA.
HVM_INLINE void PublishBarriers() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// One arrival, once the whole warp is here.
HVM_INLINE void ArriveAsWarp(u64* barrier) {
  __syncwarp();
  if (threadIdx.x % 32 != 0) return;
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(SharedAddress(barrier)) : "memory");
}

// The same, for a warp that has read memory which TMA may then overwrite. An arrival
// alone can overtake loads that are still on their way.
HVM_INLINE void ArriveAfterReads(u64* barrier) {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  ArriveAsWarp(barrier);
}

// One arrival, once this thread's copies so far have landed. It does not wait for them.
HVM_INLINE void ArriveAfterCopies(u64* barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(SharedAddress(barrier))
               : "memory");
}

// On sm_120, a bulk copy to shared::cluster compiles to a call into the driver. Any PTX but
// sm_90a's may run there.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208 && !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#define HVM_BULK_TARGET "shared::cta"
#else
#define HVM_BULK_TARGET "shared::cluster"
#endif

// Has TMA bring a multiple of 16 bytes, which the barrier's present phase then awaits.
HVM_INLINE void CopyBulk(void* to, const void* from, int bytes, u64* barrier) {
  asm volatile(
      "mbarrier.expect_tx.relaxed.cta.shared::cta.b64 [%3], %2;"
      "cp.async.bulk." HVM_BULK_TARGET
      ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(SharedAddress(to)),
      "l"(from), "r"(bytes), "r"(SharedAddress(barrier))
      : "memory");
}

// Waits for the end of the phase with this parity.
HVM_INLINE void WaitAtBarrier(u64* barrier, int parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;"
      "@!done bra again; }" ::"r"(SharedAddress(barrier)),
      "r"(parity)
      : "memory");
}

// The same, but it gives up after this many cycles. Says whether the phase has ended.
HVM_INLINE bool WaitAtBarrierFor(u64* barrier, int parity, int cycles) {
  const u32 start = clock();
  int ended;
  do {
    asm volatile(
        "{ .reg .pred done; mbarrier.test_wait.parity.shared::cta.b64 done, [%1], %2;"
        "selp.b32 %0, 1, 0, done; }"
        : "=r"(ended)
        : "r"(SharedAddress(barrier)), "r"(parity)
        : "memory");
  } while (!ended && u32(clock()) - start < cycles);
  return ended;
}

// As CopyBulk, for bytes that are read once, and that L2 should forget first. It is the arrival of
// ArriveExpecting that makes the barrier await them.
HVM_INLINE void StreamBulk(void* to, const void* from, int bytes, u64* barrier) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  asm volatile("cp.async.bulk." HVM_BULK_TARGET
               ".global.mbarrier::complete_tx::bytes.L2::cache_hint"
               " [%0], [%1], %2, [%3], %4;" ::"r"(SharedAddress(to)),
               "l"(from), "r"(bytes), "r"(SharedAddress(barrier)), "l"(policy)
               : "memory");
}

HVM_INLINE void ArriveExpecting(u64* barrier, int bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(SharedAddress(barrier)),
      "r"(bytes)
      : "memory");
}

// ---- Clusters (sm_90)

// A barrier of all the cluster's threads, in two halves. It orders Expect, and no other write.
HVM_INLINE void ArriveAtCluster() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}
HVM_INLINE void WaitForCluster() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// Both halves, and it orders every write.
HVM_INLINE void SyncCluster() {
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
}

// The place in block `rank`'s shared memory that `here` is in this one's.
template <typename T>
HVM_INLINE T* InBlock(int rank, T* here) {
  T* there;
  asm("mapa.u64 %0, %1, %2;" : "=l"(there) : "l"(here), "r"(rank));
  return there;
}

// Makes `counter`, in shared memory, await this many bytes from Send. For one thread to call, once.
HVM_INLINE void Expect(u64* counter, int bytes) {
  asm volatile(
      "mbarrier.init.shared::cta.b64 [%0], 1;"
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1300
      "mbarrier.arrive.expect_tx.relaxed.cta.shared::cta.b64 _, [%0], %1;"
#else  // Up to 12.6 at least, an arrival can only be a release.
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
#endif
      "fence.mbarrier_init.release.cluster;" ::"r"(SharedAddress(counter)),
      "r"(bytes)
      : "memory");
}

// Stores in block `rank` at the place that `to` is in this one, and tells that block's `counter`.
HVM_INLINE void Send(int rank, f32* to, u64* counter, f32 first, f32 second) {
  u32 remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(remote)
      : "r"(SharedAddress(counter)), "r"(rank));
  const u32 target = remote + u32(reinterpret_cast<char*>(to) - reinterpret_cast<char*>(counter));
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [%0], {%1, %2}, [%3];" ::
          "r"(target),
      "f"(first), "f"(second), "r"(remote)
      : "memory");
}

// Waits for all that `counter` expects. Each of the cluster's threads calls this.
HVM_INLINE void Receive(u64* counter) { WaitAtBarrier(counter, 0); }

// ---- Tensor cores, four warps at a time (sm_90a)

// Shows this thread's writes to shared memory to the products that start after the next barrier.
HVM_INLINE void FenceForWarpgroupMma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
HVM_INLINE void BeginWarpgroupMmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
HVM_INLINE void CommitWarpgroupMmas() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int kPending>
HVM_INLINE void WaitForWarpgroupMmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Each thread of the warpgroup has kCount registers from now on. Taking waits until they are free.
template <int kCount>
HVM_INLINE void GiveUpRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kCount));
}
template <int kCount>
HVM_INLINE void TakeRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kCount));
}

// Keeps the compiler from moving a use of `x` across the statements around this.
HVM_INLINE void Pin(f32& x) { asm volatile("" : "+f"(x)::"memory"); }
HVM_INLINE void Pin(u32& x) { asm volatile("" : "+r"(x)::"memory"); }

HVM_INLINE u64 DescribeSwizzled(const void* operand) {
  constexpr u64 kSwizzled = u64{1} << 62 | u64{1024 / 16} << 32;
  const u32 offset = static_cast<const char*>(operand) - SharedMemory();
  return kSwizzled | (SharedAddress(SharedMemory()) % 0x40000 / 16 + offset / 16 + 0x10000);
}

// clang-format off
#define HVM_LIST_16 "%2,%3,%4,%5,%6,%7,%8,%9"
#define HVM_LIST_32 HVM_LIST_16 ",%10,%11,%12,%13,%14,%15,%16,%17"
#define HVM_LIST_48 HVM_LIST_32 ",%18,%19,%20,%21,%22,%23,%24,%25"
#define HVM_LIST_64 HVM_LIST_48 ",%26,%27,%28,%29,%30,%31,%32,%33"
#define HVM_LIST_96 HVM_LIST_64 ",%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49"
#define HVM_LIST_128 HVM_LIST_96 ",%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65"
#define HVM_LIST_160 HVM_LIST_128 ",%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81"
#define HVM_LIST_192 HVM_LIST_160 ",%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97"
#define HVM_LIST_256 HVM_LIST_192 ",%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110" \
    ",%111,%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129"
#define HVM_SUMS_8(j) "+f"(c[j][0]), "+f"(c[j][1]), "+f"(c[j][2]), "+f"(c[j][3])
#define HVM_SUMS_16(j) HVM_SUMS_8(j), HVM_SUMS_8(j + 1)
#define HVM_SUMS_32(j) HVM_SUMS_16(j), HVM_SUMS_16(j + 2)
#define HVM_SUMS_48(j) HVM_SUMS_32(j), HVM_SUMS_8(j + 4), HVM_SUMS_8(j + 5)
#define HVM_SUMS_64(j) HVM_SUMS_32(j), HVM_SUMS_32(j + 4)
#define HVM_SUMS_96(j) HVM_SUMS_64(j), HVM_SUMS_32(j + 8)
#define HVM_SUMS_128(j) HVM_SUMS_64(j), HVM_SUMS_64(j + 8)
#define HVM_SUMS_160(j) HVM_SUMS_128(j), HVM_SUMS_32(j + 16)
#define HVM_SUMS_192(j) HVM_SUMS_128(j), HVM_SUMS_64(j + 16)
#define HVM_SUMS_256(j) HVM_SUMS_128(j), HVM_SUMS_128(j + 16)
#define HVM_WGMMA_ADDING(n, k, type, adds, transposes)                                       \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n k ".f32." type "." type                \
               " {" HVM_LIST_##n "}, %0, %1, " adds ", 1, 1" transposes ";"                  \
               : "+l"(a_descriptor), "+l"(b_descriptor), HVM_SUMS_##n(0) :: "memory")
#define HVM_WGMMA(n, k, type, transposes) {                                 \
    if constexpr (kAdds) HVM_WGMMA_ADDING(n, k, type, "1", transposes);     \
    if constexpr (!kAdds) HVM_WGMMA_ADDING(n, k, type, "0", transposes); }
#define HVM_WGMMA_OF_WIDTH(n)                                                     \
  if constexpr (kColumns == n && kSame<T, f16>) HVM_WGMMA(n, "k16", "f16", ", 0, 0");   \
  if constexpr (kColumns == n && kSame<T, bf16>) HVM_WGMMA(n, "k16", "bf16", ", 0, 0"); \
  if constexpr (kColumns == n && kSame<T, f32>) HVM_WGMMA(n, "k8", "tf32", "")
// The lists of sums start at %2, so there is an output to spare before them.
#define HVM_WGMMA_HELD(n, type, operands, down)                                                 \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type                  \
               " {" HVM_LIST_##n "}, " operands ", %0, 1, 1, 1, " down ";"                      \
               : "+l"(b_descriptor), "=r"(spare), HVM_SUMS_##n(0)                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]) : "memory")
#define HVM_WGMMA_HELD_OF_WIDTH(n, operands, down)                                          \
  if constexpr (kColumns == n && kSame<T, f16>) HVM_WGMMA_HELD(n, "f16", operands, down);   \
  if constexpr (kColumns == n && kSame<T, bf16>) HVM_WGMMA_HELD(n, "bf16", operands, down)
// clang-format on

// Starts c[64 x kColumns] += a[64 x 32 bytes] * b[kColumns x 32 bytes]', or = without kAdds. Warp i
// of the four holds rows 16 i onward, as Mma would. `a` and `b` point, unswizzled, into the first
// of their rows, which are 128 bytes long and start at a multiple of 1024; chunk j of row i lies at
// chunk j ^ (i % 8).
template <typename T, int kColumns, bool kAdds = true>
HVM_INLINE void WarpgroupMma(f32 (&c)[kColumns / 8][4], const T* a, const T* b) {
  u64 a_descriptor = DescribeSwizzled(a);
  u64 b_descriptor = DescribeSwizzled(b);
  HVM_WGMMA_OF_WIDTH(32);
  HVM_WGMMA_OF_WIDTH(48);
  HVM_WGMMA_OF_WIDTH(64);
  HVM_WGMMA_OF_WIDTH(96);
  HVM_WGMMA_OF_WIDTH(128);
  HVM_WGMMA_OF_WIDTH(160);
  HVM_WGMMA_OF_WIDTH(192);
  HVM_WGMMA_OF_WIDTH(256);
}

// Starts c[64 x kColumns] += a[64 x 16] * b[16 x kColumns], for two-byte elements. Each warp holds
// its rows of `a` as for Mma, and `b` is the start of 16 swizzled rows, down which the sum runs.
template <int kColumns, typename T>
HVM_INLINE void WarpgroupMmaDown(f32 (*c)[4], const Pack<u32, 4>& a, const T* b) {
  u64 b_descriptor = DescribeSwizzled(b);
  u32 spare;
  HVM_WGMMA_HELD_OF_WIDTH(16, "{%10,%11,%12,%13}", "1");
  HVM_WGMMA_HELD_OF_WIDTH(32, "{%18,%19,%20,%21}", "1");
  HVM_WGMMA_HELD_OF_WIDTH(48, "{%26,%27,%28,%29}", "1");
  HVM_WGMMA_HELD_OF_WIDTH(64, "{%34,%35,%36,%37}", "1");
}

// WarpgroupMma for two-byte floats, where each warp holds its 16 rows of `a` as Mma takes them.
template <typename T, int kColumns>
HVM_INLINE void WarpgroupMmaHeld(f32 (&c)[kColumns / 8][4], const Pack<u32, 4>& a, const T* b) {
  u64 b_descriptor = DescribeSwizzled(b);
  u32 spare;
  HVM_WGMMA_HELD_OF_WIDTH(32, "{%18,%19,%20,%21}", "0");
  HVM_WGMMA_HELD_OF_WIDTH(64, "{%34,%35,%36,%37}", "0");
  HVM_WGMMA_HELD_OF_WIDTH(128, "{%66,%67,%68,%69}", "0");
  HVM_WGMMA_HELD_OF_WIDTH(256, "{%130,%131,%132,%133}", "0");
}

}  // namespace hvm::kernel
