// The kernels of the hand-assembled programs, for any device. One call does one point of the grid.
#pragma once

struct Point {
  long long x;
  long long y;
  long long z;
};

inline void Affine(Point at, float* out, const float* in, const float* scale_and_shift) {
  out[at.x] = in[at.x] * scale_and_shift[0] + scale_and_shift[1];
}

inline void Lookup(Point at, float* out, const float* table, const int* indices, int* status,
                   int code, int size) {
  const int index = indices[at.x];
  const bool is_valid = index >= 0 && index < size;
  if (!is_valid) *status = code;
  out[at.x] = is_valid ? table[index] : 0;
}

inline void CountLeadingPositives(Point /*at*/, int* count, const float* in, int size) {
  *count = 0;
  while (*count < size && in[*count] > 0) ++*count;
}

inline void Number(Point at, long long* out, int width, int height, long long first) {
  const long long index = (at.z * height + at.y) * width + at.x;
  out[index] = first + index;
}
