// Implements the attributes and type inference of the ops on boxes.

#include "oarlock/framework/ops/nn/boxes.h"

#include <algorithm>

#include "oarlock/framework/ops/family.h"

namespace oarlock::internal {

void RoiAlign::Attributes(AttributeVisitor& v) {
  v("height", height);
  v("width", width);
  v("scale", scale);
  v("samples", samples);
  v("half_pixel", half_pixel);
  v("max", max);
}

TensorType RoiAlign::Infer(const Inputs& in) const {
  RequireSameDType(in[0], in[1]);
  OARLOCK_ENFORCE(in[0].rank() == 4, "x must have rank 4");
  OARLOCK_ENFORCE(in[1].rank() == 2 && in[1].dims[1] == 4, "each box must have 4 coordinates");
  const int64_t boxes = in[1].dims[0];
  OARLOCK_ENFORCE(in[2] == (TensorType{DType::kI64, {boxes}}),
                  "each box needs the i64 index of its image");
  OARLOCK_ENFORCE(height > 0 && width > 0, "the number of bins must be positive");
  OARLOCK_ENFORCE(samples >= 0 && samples <= kMaxSamples,
                  "the number of samples must be from 0 to ", kMaxSamples);
  return {in[0].dtype, {boxes, in[0].dims[1], height, width}};
}

void RoiMaxPool::Attributes(AttributeVisitor& v) {
  v("height", height);
  v("width", width);
  v("scale", scale);
}

void NonMaxSuppression::Attributes(AttributeVisitor& v) {
  v("max_boxes", max_boxes);
  v("iou_threshold", iou_threshold);
  v("has_score_threshold", has_score_threshold);
  v("score_threshold", score_threshold);
  v("centred", centred);
}

TensorType NonMaxSuppression::Infer(const TensorType& boxes, const TensorType& scores) const {
  RequireSameDType(boxes, scores);
  OARLOCK_ENFORCE(scores.rank() == 3, "the scores must have rank 3");
  const Dims wanted = {scores.dims[0], scores.dims[2], 4};
  OARLOCK_ENFORCE(boxes.dims == wanted, "the boxes must have shape ", wanted);
  OARLOCK_ENFORCE(iou_threshold >= 0 && iou_threshold <= 1,
                  "the threshold of overlap must be from 0 to 1");
  return {DType::kI64,
          {scores.dims[0], scores.dims[1], std::clamp<int64_t>(max_boxes, 0, scores.dims[2])}};
}

}  // namespace oarlock::internal
