// Finds the 16 evenly spaced values that serve a group of weights with the least squared error.
// Rounding between its extremes is one choice. The others move each end of that grid in or out,
// round to it, and then fit the step and the offset to those codes by least squares.
#pragma once

#include <span>

#include "compiler/weights/channels.h"

namespace hvm::weights {

// Fills the int4 `groups` of a channel's weights, each divided by `scale`. Every machine finds the
// same, whatever the width of its vectors. Steps and shifts are exact in both f16 and bf16.
void SearchGrids(std::span<const float> weights, float scale, std::span<Group> groups);

}  // namespace hvm::weights
