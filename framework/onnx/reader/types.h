// Maps between ONNX's element type codes (TensorProto::DataType) and DType, without ONNX's headers.

#ifndef OARLOCK_FRAMEWORK_ONNX_READER_TYPES_H_
#define OARLOCK_FRAMEWORK_ONNX_READER_TYPES_H_

#include <cstdint>

#include "oarlock/platform/dtype.h"

namespace oarlock::internal {

// Throws kUnsupported for a type that has no dtype, and kInvalidArgument for an unknown code.
DType DTypeOfOnnx(int64_t element_type);
int OnnxTypeOf(DType dtype);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_READER_TYPES_H_
