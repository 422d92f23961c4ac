// What the kernels of the Integer ops share.

#ifndef OARLOCK_KERNELS_TUNED_QUANTIZED_INTEGER_H_
#define OARLOCK_KERNELS_TUNED_QUANTIZED_INTEGER_H_

#include <string>

#include "oarlock/framework/ops/quantized/products.h"
#include "oarlock/kernels/tuned/quantized/loops.h"

namespace oarlock::internal::kernels::tuned {

// Returns what to exclusive-or with bytes of this dtype to make them signed.
constexpr uint8_t FlipToSigned(DType dtype) { return FlipToUnsigned(dtype) ^ 0x80; }

// Returns one of the bytes as a signed value, given FlipToSigned of their dtype.
inline int SignedAt(const std::byte* bytes, int64_t index, uint8_t flip) {
  return static_cast<int8_t>(std::to_integer<uint8_t>(bytes[index]) ^ flip);
}

// Returns the zero point of an Integer op's data, once that has been made unsigned.
inline uint8_t UnsignedZeroOf(const Tensor& zero_point) {
  return *zero_point.raw<uint8_t>() ^ FlipToUnsigned(zero_point.dtype());
}

// Returns the zero point of one output channel's weights, once those have been made signed.
inline int32_t SignedZeroOf(const Tensor& zeros, int64_t channel) {
  return SignedAt(zeros.raw(), channel % zeros.size(), FlipToSigned(zeros.dtype()));
}

// Says whether the weights' zero points are known, and 0 once the weights have been made signed.
bool AreAllSymmetric(const Tensor* zeros);

// Returns why the depthwise kernel does not take a convolution of these dims, or "".
std::string_view Int8DepthwiseRefusal(const Conv& op, const Dims& x, const Dims& weights);

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_QUANTIZED_INTEGER_H_
