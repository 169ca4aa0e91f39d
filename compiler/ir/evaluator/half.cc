#include "compiler/ir/evaluator/half.h"

#include <algorithm>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace hvm::ir {
namespace {

#ifdef __x86_64__
constexpr int kLanes = 4;

int VectorPart(int count) { return __builtin_cpu_supports("f16c") ? count - count % kLanes : 0; }

[[gnu::target("f16c")]] void WidenVectors(const uint16_t* from, float* to, int count) {
  for (int i = 0; i < count; i += kLanes) {
    _mm_storeu_ps(to + i, _mm_cvtph_ps(_mm_loadu_si64(from + i)));
  }
}

[[gnu::target("f16c")]] void NarrowVectors(const float* from, uint16_t* to, int count) {
  for (int i = 0; i < count; i += kLanes) {
    _mm_storeu_si64(to + i, _mm_cvtps_ph(_mm_loadu_ps(from + i), _MM_FROUND_TO_NEAREST_INT));
  }
}

void WidenBF16Vectors(const uint16_t* from, float* to, int count) {
  for (int i = 0; i < count; i += kLanes) {
    _mm_storeu_ps(to + i,
                  _mm_castsi128_ps(_mm_unpacklo_epi16(__m128i{}, _mm_loadu_si64(from + i))));
  }
}
#endif

}  // namespace

void WidenHalves(DType half, const uint16_t* from, float* to, int count) {
  int done = 0;
#ifdef __x86_64__
  done = VectorPart(count);
  if (done > 0) (half == DType::kF16 ? WidenVectors : WidenBF16Vectors)(from, to, done);
#endif
  std::transform(from + done, from + count, to + done,
                 half == DType::kF16 ? F16ToFloat : BF16ToFloat);
}

void NarrowToHalves(DType half, const float* from, uint16_t* to, int count) {
  int done = 0;
#ifdef __x86_64__
  if (half == DType::kF16) done = VectorPart(count);
  if (done > 0) NarrowVectors(from, to, done);
#endif
  std::transform(from + done, from + count, to + done,
                 half == DType::kF16 ? FloatToF16 : FloatToBF16);
}

}  // namespace hvm::ir
