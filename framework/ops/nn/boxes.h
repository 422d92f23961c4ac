// The ops of object detectors, which pool over boxes and choose among them. They mean what ONNX's
// do.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_BOXES_H_
#define OARLOCK_FRAMEWORK_OPS_NN_BOXES_H_

#include <cstdint>
#include <string_view>

#include "oarlock/framework/core/op.h"

namespace oarlock::internal {

// Takes x [N, C, H, W], boxes [R, 4] as (x1, y1, x2, y2), and each box's image as i64 [R]. Cuts
// each box into `height` by `width` bins, and gives the mean of a grid of interpolated samples in
// each, as [R, C, height, width].
struct RoiAlign {
  static constexpr std::string_view kName = "roi_align";
  static constexpr Arity kArity = {3, 3};
  static constexpr int64_t kMaxSamples = 1024;
  int64_t height = 1;
  int64_t width = 1;
  double scale = 1;     // This turns a box's coordinates into pixels of x.
  int64_t samples = 0;  // A bin has so many along each axis. With 0 it has one for each pixel.
  // If set, pixels have their centres at halves. Otherwise a box spans at least one pixel.
  bool half_pixel = true;
  bool max = false;  // If set, a bin gives the largest of its samples' weighted pixels.

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const;
};

// Takes the same inputs as RoiAlign. It rounds each box to whole pixels, and gives the largest
// pixel in each bin, or 0 for an empty bin.
struct RoiMaxPool {
  static constexpr std::string_view kName = "roi_max_pool";
  static constexpr Arity kArity = {3, 3};
  int64_t height = 1;
  int64_t width = 1;
  double scale = 1;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const Inputs& in) const { return RoiAlign{height, width}.Infer(in); }
};

// Takes boxes [N, B, 4] and scores [N, classes, B]. For each image and class, it goes through the
// boxes from the highest score down, and keeps each that overlaps no box kept before. Gives their
// indices as i64 [N, classes, min(B, max_boxes)], filled up with -1.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "non_max_suppression";
  int64_t max_boxes = 0;
  double iou_threshold = 0;  // Boxes overlap if their intersection over their union is above this.
  bool has_score_threshold = false;
  double score_threshold = 0;  // Only scores above this count.
  // If set, a box is its centre and its size. Otherwise it is two opposite corners.
  bool centred = false;

  void Attributes(AttributeVisitor& v);
  TensorType Infer(const TensorType& boxes, const TensorType& scores) const;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_NN_BOXES_H_
