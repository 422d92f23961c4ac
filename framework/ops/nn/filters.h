// The op that adds the filters of parallel convolutions together.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_FILTERS_H_
#define OARLOCK_FRAMEWORK_OPS_NN_FILTERS_H_

#include <string_view>
#include <vector>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/ops/family.h"
#include "oarlock/framework/ops/nn/window.h"

namespace oarlock::internal {

// Adds filters [M, C / groups, window...] into the first input, whose window holds all the others.
// An input [M] stands for the 1 x 1 filters that multiply each channel by a factor.
struct SumFilters {
  static constexpr std::string_view kName = "sum_filters";
  static constexpr Arity kArity = {1, Arity::kAny};
  // For each input after the first, and each spatial axis, this says where its window starts.
  std::vector<int64_t> starts;

  void Attributes(AttributeVisitor& v) { v("starts", starts); }

  static Dims WindowOf(const Dims& filters, int axes) {
    return filters.size() == 1 ? Dims::Filled(axes, 1) : filters.Slice(2, filters.size());
  }

  TensorType Infer(const Inputs& in) const {
    RequireSameDType(in);
    const Dims& sum = in[0].dims;
    const int axes = sum.size() - 2;
    OARLOCK_ENFORCE(axes > 0 && std::ssize(starts) == int64_t{axes} * (in.size() - 1),
                    "'starts' does not fit the filters");
    for (int i = 1; i < in.size(); ++i) {
      const Dims& dims = in[i].dims;
      OARLOCK_ENFORCE(dims == Dims{sum[0]} ||
                          (dims.size() == sum.size() && dims.Slice(0, 2) == sum.Slice(0, 2)),
                      "input ", i, " has other channels than the first");
      for (int axis = 0; axis < axes; ++axis) {
        const int64_t start = starts[(i - 1) * axes + axis];
        OARLOCK_ENFORCE(start >= 0 && start <= sum[axis + 2] - WindowOf(dims, axes)[axis],
                        "the window of input ", i, " is not within that of the first");
      }
    }
    return in[0];
  }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_NN_FILTERS_H_
