// The kernels for Split and AddN.

#include "oarlock/framework/ops/tensor/lists.h"

#include <algorithm>
#include <array>

#include "oarlock/kernels/native/backend.h"
#include "oarlock/layout/copy.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Each part is copied from a view of x, and keeps its order of axes.
Prepared PrepareSplit(const Split& op, PrepareContext& p) {
  const TensorDesc& x = p.input(0);
  const Layout layout = x.layout.blocked() ? PlainLike(x) : x.layout;
  const int axis = NormalizeAxis(op.axis, x.rank());
  struct Part {
    int output;
    int64_t offset;
    LayoutCopy copy;
  };
  std::vector<Part> parts;
  Prepared prepared(p);
  int64_t start = 0;
  for (int i = 0; i < p.num_outputs(); start += p.output(i++).dims[axis]) {
    const Dims& dims = p.output(i).dims;
    if (dims.Contains(0)) continue;
    const Layout given = PlainLike(x, dims);
    prepared.Give(i, given);
    parts.push_back({i, start * layout.strides()[axis] * SizeOf(x.dtype),
                     LayoutCopy({dims, layout}, given, SizeOf(x.dtype))});
  }
  return prepared.Want(0, layout).Run([parts = std::move(parts)](ExecutionContext& c) {
    for (const Part& part : parts)
      part.copy(c.input(0).raw() + part.offset, c.output(part.output).mutable_raw());
  });
}

// A stretch is summed apart from the result, which may be any of the inputs.
template <class T>
void AddAll(ExecutionContext& c) {
  using Sum = std::conditional_t<std::is_integral_v<T>, Wrapping<T>, T>;
  constexpr int64_t kStretch = 512;
  ParallelFor(c.output(0).size(), GrainFor(c.num_inputs()), [&](int64_t begin, int64_t end) {
    std::array<Sum, kStretch> sums;
    for (; begin < end; begin += kStretch) {
      const int64_t count = std::min(kStretch, end - begin);
      std::copy_n(c.input(0).raw<T>() + begin, count, sums.begin());
      for (int input = 1; input < c.num_inputs(); ++input) {
        const T* terms = c.input(input).raw<T>() + begin;
#pragma omp simd
        for (int64_t i = 0; i < count; ++i) sums[i] += terms[i];
      }
      std::copy_n(sums.begin(), count, c.output(0).mutable_raw<T>() + begin);
    }
  });
}

using AddNTypes = Types<float, double, int32_t, int64_t>;

Prepared PrepareAddN(const AddN&, PrepareContext& p) {
  const Layout layout = DenseLike(p.input(0));
  Prepared prepared(p);
  for (int i = 0; i < p.num_inputs(); ++i) prepared.Want(i, layout);
  return prepared.Give(0, layout).MayAlias(0, 0).Run([](ExecutionContext& c) {
    AddNTypes::Dispatch(c.input(0).dtype(), [&]<class T>() { AddAll<T>(c); });
  });
}

}  // namespace

void RegisterLists(Registry& registry) {
  AddKernel<Split>(registry, "copy", AllDTypes(), PrepareSplit);
  AddKernel<AddN>(registry, "add_n", AddNTypes::DTypes(), PrepareAddN);
}

}  // namespace oarlock::internal::kernels::native
