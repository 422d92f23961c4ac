// Maps elementwise functions to oneDNN's algorithms, and records the inputs for which those are
// wrong.

#ifndef OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_
#define OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_

#include <dnnl.hpp>
#include <limits>
#include <optional>
#include <string_view>

#include "oarlock/framework/ops/math/activation.h"
#include "oarlock/framework/ops/math/elementwise.h"
#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

// This range holds every float but NaN.
inline constexpr ValueRange kNotNan = ValueRange::UpTo(std::numeric_limits<float>::infinity());
inline constexpr ValueRange kFinite;
// No product of two values in this range overflows, and neither does a sum of such products.
inline constexpr ValueRange kModerate = ValueRange::UpTo(1e15F);

// oneDNN sums in f32, one element after another. Up to this many terms, the relative error stays
// within 1e-4.
inline constexpr int64_t kMaxSumLength = int64_t{1} << 14;
inline std::string DriftRefusal(int64_t terms) {
  return StrCat("oneDNN's f32 sum would drift over ", terms, " elements");
}

// With more inputs to a concat or a sum, an argument's id would have a bit that marks an attribute.
inline constexpr int kMaxInputs = 512;

// These are the dtypes of a handler that takes bf16 as it is, where the CPU has that.
inline std::vector<DType> F32AndBf16() { return {DType::kF32, DType::kBF16}; }

inline constexpr std::string_view kEmptyOperand = "oneDNN writes nothing for an empty operand";

// A oneDNN algorithm with its parameters, and the conditions for using it.
struct Algorithm {
  dnnl::algorithm id = dnnl::algorithm::undef;
  float alpha = 0;
  float beta = 0;
  // If this is not empty, it says why oneDNN must not run the function.
  std::string_view refusal;
  // If set, the algorithm is right only for operands in this range.
  std::optional<ValueRange> range;
};

Algorithm AlgorithmFor(const Unary& function);
Algorithm AlgorithmFor(BinaryKind kind);

// Prepares an activation of input 0, in any dense layout. It asks nothing about other inputs, so
// they get the default row-major layout.
Prepared PrepareEltwise(const Unary& function, PrepareContext& p);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_ALGORITHMS_H_
