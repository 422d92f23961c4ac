// The kernel that converts between any two dtypes.

#include "oarlock/framework/ops/tensor/cast.h"

#include <Eigen/Core>
#include <type_traits>

#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Converts one value. The class types are Eigen's 16-bit floats, which go by way of f32.
template <class To, class From>
To Convert(From value) {
  if constexpr (std::is_class_v<From>) {
    return Convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_class_v<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From>) {
    return Saturated<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From>
void CastAll(const void* x, void* y, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    static_cast<To*>(y)[i] = Convert<To>(static_cast<const From*>(x)[i]);
}

template <class F>
void DispatchAny(DType dtype, const F& fn) {
  if (dtype == DType::kF16) return fn.template operator()<Eigen::half>();
  if (dtype == DType::kBF16) return fn.template operator()<Eigen::bfloat16>();
  if (dtype == DType::kBool) return fn.template operator()<bool>();
  NumberTypes::Dispatch(dtype, fn);
}

CastLoop LoopFor(DType from, DType to) {
  const bool half = (IsHalf(from) && to == DType::kF32) || (from == DType::kF32 && IsHalf(to));
  CastLoop loop = half ? SimdHalfCast(from, to) : nullptr;
  if (loop != nullptr) return loop;
  // A bool is read as a byte, because the loop then vectorises.
  DispatchAny(from, [&]<class From>() {
    using Source = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
    DispatchAny(to, [&]<class To>() { loop = CastAll<To, Source>; });
  });
  return loop;
}

Prepared PrepareCast(const Cast& op, PrepareContext& p) {
  const DType from = p.input(0).dtype;
  const Layout layout = DenseLike(p.input(0));
  return Prepared(p).Want(0, layout).Give(0, layout).Run(
      [from, to = op.dtype, loop = LoopFor(from, op.dtype)](ExecutionContext& c) {
        ParallelFor(c.input(0).size(), GrainFor(1), [&](int64_t begin, int64_t end) {
          loop(c.input(0).raw() + begin * SizeOf(from),
               c.output(0).mutable_raw() + begin * SizeOf(to), end - begin);
        });
      });
}

}  // namespace

void RegisterCast(Registry& registry) {
  AddKernel<Cast>(registry, "cast", AllDTypes(), PrepareCast);
}

}  // namespace oarlock::internal::kernels::native
