// Ops that draw random numbers.

#ifndef OARLOCK_FRAMEWORK_OPS_MATH_RANDOM_H_
#define OARLOCK_FRAMEWORK_OPS_MATH_RANDOM_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

// The struct behind RandomNormalLike and RandomUniformLike.
template <bool normal>
struct RandomOp {
  static constexpr bool kNormal = normal;
  static constexpr std::string_view kName = normal ? "random_normal_like" : "random_uniform_like";
  static constexpr bool kPure = false;
  double offset = 0;
  double scale = 1;
  int64_t seed = -1;  // With a seed of 0 or more, every run gives the same values.

  void Attributes(AttributeVisitor& v) {
    v("offset", offset);
    v("scale", scale);
    v("seed", seed);
  }
  static TensorType Infer(const TensorType& like) { return like; }
};

// Takes an i64 scalar, and adds the number of times that the op has run before. The counter belongs
// to a Session, so all its plans and threads share it. If `count` is null, nothing is counted.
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

// Gives one draw from the sequence that a seed starts, which is how ONNX's random ops treat a seed.
// Takes a tensor that has the result's type, and the position in the sequence as an i64 scalar.
struct RandomSequence {
  static constexpr std::string_view kName = "random_sequence";
  static constexpr bool kPure = false;
  bool normal = false;
  double offset = 0;
  double scale = 1;
  int64_t seed = 0;  // It must be below 2^32.

  void Attributes(AttributeVisitor& v) {
    v("normal", normal);
    v("offset", offset);
    v("scale", scale);
    v("seed", seed);
  }
  static TensorType Infer(const TensorType& like, const TensorType& position) {
    RunNumber::Infer(position);
    return like;
  }
};

}  // namespace internal

// These take a tensor, and give offset + scale * r in its shape and dtype. Each r is standard
// normal, or uniform in [0, 1).
using RandomNormalLike = internal::RandomOp<true>;
using RandomUniformLike = internal::RandomOp<false>;

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_MATH_RANDOM_H_
