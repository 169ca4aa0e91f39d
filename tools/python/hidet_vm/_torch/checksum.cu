// A 64-bit checksum of each piece of memory in a table of addresses and lengths in bytes.
//
// It is the sum of a hash of each word and its place. For one place the hash is a bijection, so a
// change of one word always shows, and any other goes unseen once in about 2^64 times.
#pragma hvm operator hidet_vm.checksum
#pragma hvm input pieces : i64[count, 2]
#pragma hvm output sums : u64[count]
#pragma hvm attribute workers : int
#pragma hvm threads max(workers, 32)
#pragma hvm blocks count

using Word = unsigned long long;

struct __align__(16) Vector {
  Word low, high;
};

__device__ Word Hash(Word word, Word place) {
  word += place * 0x9e3779b97f4a7c15;
  word = (word ^ word >> 32) * 0xbf58476d1ce4e5b9;
  word = (word ^ word >> 32) * 0x94d049bb133111eb;
  return word ^ word >> 32;
}

// Thread 0 gets the result.
__device__ Word SumOverBlock(Word sum) {
  constexpr int kWarps = (Problem::workers + 31) / 32;
  __shared__ Word of_warp[kWarps];
  for (int step = 16; step > 0; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  for (int warp = 1; warp < kWarps; ++warp) sum += of_warp[warp];
  return sum;
}

__device__ void Kernel(const Problem& p) {
  const int worker = threadIdx.x;
  if (worker >= Problem::workers) return;
  const long long address = p.pieces(p.block[0], 0);
  const int size = p.pieces(p.block[0], 1);
  const int head = min(size, static_cast<int>(-address & 15)), count = (size - head) / 16;
  const auto* bytes = reinterpret_cast<const unsigned char*>(address);
  const auto* vectors = reinterpret_cast<const Vector*>(bytes + head);

  Word sum = 0;
#pragma unroll 4
  for (int i = worker; i < count; i += Problem::workers) {
    const Vector vector = vectors[i];
    const Word place = head + Word{16} * i;
    sum += Hash(vector.low, place) + Hash(vector.high, place + 8);
  }
  // The bytes before and after the vectors.
  for (int i = worker; i < size - count * 16; i += Problem::workers) {
    const int place = i < head ? i : i + count * 16;
    sum += Hash(bytes[place], place);
  }
  if (Problem::workers > 1) sum = SumOverBlock(sum);
  if (worker == 0) p.sums(p.block[0]) = sum;
}
