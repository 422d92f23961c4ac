// Pooling to a given size, and its gradient ops.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_ADAPTIVE_POOL_H_
#define OARLOCK_FRAMEWORK_OPS_NN_ADAPTIVE_POOL_H_

#include <optional>
#include <string_view>

#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock {
namespace internal {

std::optional<Value> LowerAdaptivePool(const Dims& output_size, bool is_max, LowerBuilder& b);
TensorType InferAdaptivePool(const Dims& output_size, const TensorType& x);

template <bool is_max>
struct AdaptivePool;

// Takes x and the upstream gradient of an adaptive pooling along one axis, and gives the gradient
// of x. If several values in a window are the maximum, the first gets the gradient.
template <bool is_max>
struct AdaptivePoolGrad {
  static constexpr std::string_view kName =
      is_max ? "adaptive_max_pool_grad" : "adaptive_avg_pool_grad";

  static TensorType Infer(const TensorType& x, const TensorType& dy) {
    RequireUpstream(dy, InferAdaptivePool(dy.dims.Slice(std::min(2, dy.rank()), dy.rank()), x));
    OARLOCK_ENFORCE(AxesThatDiffer(x.dims, dy.dims).size() == 1, "it must pool one axis");
    return x;
  }
};

template <bool is_max>
struct AdaptivePool {
  static constexpr std::string_view kName = is_max ? "adaptive_max_pool" : "adaptive_avg_pool";
  Dims output_size;  // This has a size for each spatial axis.
  DataFormat data_format = DataFormat::kNCHW;

  void Attributes(AttributeVisitor& v) {
    v("output_size", output_size);
    v("data_format", data_format);
  }
  std::optional<Value> Lower(LowerBuilder& b) const {
    if (data_format == DataFormat::kNHWC) return std::nullopt;
    return LowerAdaptivePool(output_size, is_max, b);
  }
  TensorType Infer(const TensorType& x) const { return InferAdaptivePool(output_size, x); }
  static void Grad(GradBuilder& g) {
    g.Set(0, g.Add(AdaptivePoolGrad<is_max>{}, {g.in(0), g.dout(0)}));
  }
};

}  // namespace internal

// Each takes x [N, C, spatial...], and gives [N, C, output_size...]. On an axis of length L with n
// outputs, window i runs from floor(i * L / n) up to ceil((i + 1) * L / n). If every size divides
// its axis, the op is lowered to an ordinary pooling. Otherwise kernels see one axis at a time.
using AdaptiveAvgPool = internal::AdaptivePool<false>;
using AdaptiveMaxPool = internal::AdaptivePool<true>;

}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_OPS_NN_ADAPTIVE_POOL_H_
