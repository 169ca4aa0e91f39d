// Operators that keep some of their candidates, so that the size of the result comes from data.
#pragma once

#include "compiler/ir/graph.h"

namespace hvm::ops {

// i64[rank, count]: the positions of the elements that are not 0, in row-major order.
ir::Value* NonZero(ir::Value* x);

// For each image and class, keeps the best box, drops those that overlap it, and so on.
struct Suppression {
  ir::Value* boxes;        // [images, boxes, 4]
  ir::Value* scores;       // [images, classes, boxes]
  ir::Dim most;            // The boxes to keep, for each image and class.
  ir::Value* overlap;      // One element: the intersection over union above which a box is dropped.
  ir::Value* least_score;  // One element that scores must exceed, or null.
  bool centered;           // A box is its centre and its size, rather than two opposite corners.
};
// i64[count, 3]: the image, class and box of each that is kept, by image, class and falling score.
ir::Value* NonMaxSuppression(const Suppression& problem);

}  // namespace hvm::ops
