#ifndef OARLOCK_FRAMEWORK_OPS_MATH_RANDOM_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_RANDOM_H_

#include <atomic>
#include <cstdint>
#include <memory>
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

// Gives its i64 scalar input plus the number of times that it has run. `count` belongs to a
// Session, and not to a plan or a thread. Without one, the op counts nothing.
struct RunNumber {
  static constexpr std::string_view kName = "run_number";
  static constexpr bool kPure = false;
  std::shared_ptr<std::atomic<int64_t>> count;

  void Attributes(AttributeVisitor& v) const {
    if (v.key() != nullptr) v.key()->Add(count.get());
  }
  static TensorType Infer(const TensorType& first) {
    OARLOCK_ENFORCE(first == (TensorType{DType::kI64, {}}), "the input must be an i64 scalar");
    return first;
  }
};

// One draw of the sequence that a seed starts, as ONNX's random ops have it. Takes a tensor with
// the result's type, and the place in the sequence as an i64 scalar.
struct RandomSequence {
  static constexpr std::string_view kName = "random_sequence";
  static constexpr bool kPure = false;
  bool normal = false;
  double offset = 0;
  double scale = 1;
  int64_t seed = 0;  // Below 2^32.

  void Attributes(AttributeVisitor& v) {
    v("normal", normal);
    v("offset", offset);
    v("scale", scale);
    v("seed", seed);
  }
  static TensorType Infer(const TensorType& like, const TensorType& place) {
    RunNumber::Infer(place);
    return like;
  }
};

}  // namespace internal

// offset + scale * r in the input's shape and dtype, with r standard normal, or uniform in [0, 1).
using RandomNormalLike = internal::RandomOp<true>;
using RandomUniformLike = internal::RandomOp<false>;

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_RANDOM_H_
