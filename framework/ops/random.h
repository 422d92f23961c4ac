#ifndef OARLOCK_FRAMEWORK_OPS_RANDOM_H_
#define OARLOCK_FRAMEWORK_OPS_RANDOM_H_

#include <cstdint>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

template <bool normal>
struct RandomOp {
  static constexpr bool kNormal = normal;
  static constexpr std::string_view kName = normal ? "random_normal_like" : "random_uniform_like";
  static constexpr bool kPure = false;
  double offset = 0;
  double scale = 1;
  int64_t seed = -1;  // If not negative, every run gives the same values.

  void Attributes(AttributeVisitor& v) {
    v("offset", offset);
    v("scale", scale);
    v("seed", seed);
  }
  static TensorType Infer(const TensorType& like) { return like; }
};

}  // namespace internal

// offset + scale * r in the input's shape and dtype, with r standard normal, or uniform in [0, 1).
using RandomNormalLike = internal::RandomOp<true>;
using RandomUniformLike = internal::RandomOp<false>;

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_RANDOM_H_
