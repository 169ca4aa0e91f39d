// Where direct.cuh keeps things in shared memory, for the kernel and its schedule alike.
#pragma once

#include "compiler/kernels/cuda/matmul/layouts.hpp"

namespace hvm::kernel::layout {

// What a warp multiplies: one group, or those that share a chunk of eight two-byte channels.
struct Bundle {
  int groups;
  int outputs;       // Of a group.
  int chunks;        // Of a pixel's inputs.
  int slices;        // Of two chunks, that cover a row of the filter.
  int blocks;        // Of eight columns, that cover a group's outputs.
  int filter_bytes;  // Of a row of the filter.
};
// `inputs`, of a group, is 2, 4 or a multiple of 8.
constexpr Bundle OfBundle(int inputs, int outputs, int width) {
  constexpr int kFragmentBytes = 16 * 8 * 2;
  const int groups = Larger(8 / inputs, 1);
  const int chunks = Larger(inputs / 8, 1);
  const int slices = (width * chunks + 1) / 2;
  const int blocks = (outputs + 7) / 8;
  return {groups, outputs, chunks, slices, blocks, slices * groups * blocks * kFragmentBytes};
}

// A stage has each strip's inputs, and then a row of each bundle's filter. The sums take the
// stages' place after the main loop.
struct Direct {
  int pixel_bytes, filter, stage_bytes;
  int sum_pitch;  // In floats.
  int end;
};
constexpr Direct OfDirect(Bundle bundle, int bundles, int strips, int pixels, int span,
                          int stages) {
  const int pixel_bytes = (bundles * bundle.chunks | 1) * 16;
  const int filter = strips * span * pixel_bytes;
  const int stage_bytes = filter + bundles * bundle.filter_bytes;
  const int sum_pitch = SumPitch((bundles * bundle.groups * bundle.outputs + 15) / 16 * 16);
  return {pixel_bytes, filter, stage_bytes, sum_pitch,
          Larger(stages * stage_bytes, strips * pixels * sum_pitch * kSumBytes)};
}

}  // namespace hvm::kernel::layout
