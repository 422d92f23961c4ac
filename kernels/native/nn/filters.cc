// The kernel that adds the filters of parallel convolutions together.

#include <algorithm>

#include "oarlock/framework/ops/nn/filters.h"
#include "oarlock/kernels/native/backend.h"

namespace oarlock::internal::kernels::native {
namespace {

template <class T>
void AddFilters(const Tensor& filters, const int64_t* starts, Tensor& sum) {
  const Dims& dims = sum.dims();
  const int axes = dims.size() - 2;
  const Dims window = SumFilters::WindowOf(filters.dims(), axes);
  const int64_t taps = NumElements(window);
  const int64_t all_taps = sum.size() / dims[0] / dims[1];
  const bool is_diagonal = filters.dims().size() == 1;
  Dims index = Dims::Filled(axes, 0);
  for (int64_t tap = 0; tap < taps; ++tap, NextIndex(window, index)) {
    int64_t place = 0;
    for (int axis = 0; axis < axes; ++axis)
      place = place * dims[axis + 2] + starts[axis] + index[axis];
    for (int64_t i = 0; i < filters.size() / taps; ++i) {
      const int64_t pair = is_diagonal ? i * dims[1] + i % dims[1] : i;
      sum.mutable_raw<T>()[pair * all_taps + place] += filters.raw<T>()[i * taps + tap];
    }
  }
}

void SumFiltersKernel(ExecutionContext& c) {
  Tensor& sum = c.output(0);
  const int64_t* starts = c.op<SumFilters>().starts.data();
  FloatTypes::Dispatch(sum.dtype(), [&]<class T>() {
    std::copy_n(c.input(0).raw<T>(), sum.size(), sum.mutable_raw<T>());
    for (int i = 1; i < c.num_inputs(); ++i, starts += sum.dims().size() - 2)
      AddFilters<T>(c.input(i), starts, sum);
  });
}

}  // namespace

void RegisterFilters(Registry& registry) {
  AddKernel<SumFilters>(registry, "sum_filters", FloatTypes::DTypes(), SumFiltersKernel);
}

}  // namespace oarlock::internal::kernels::native
