// A tensor's part of a cache key.
#ifndef OARLOCK_FRAMEWORK_CORE_TENSOR_KEY_H_
#define OARLOCK_FRAMEWORK_CORE_TENSOR_KEY_H_

#include <string>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::internal {

// Its dtype, dims and layout, and its identity if it is constant.
void AppendTensorKey(std::string& key, const Tensor& tensor);

// Its dtype, dims and elements.
void AppendContentKey(std::string& key, const Tensor& tensor);

// Up to this many elements, equal constants have equal keys.
inline constexpr int64_t kSmallConstant = 16;

// The values of a small constant, and the identity of any other.
void AppendConstantKey(std::string& key, const Tensor& constant);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_CORE_TENSOR_KEY_H_
