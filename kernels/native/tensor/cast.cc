// The kernels that convert between dtypes.

#include "oarlock/framework/ops/tensor/cast.h"

#include <Eigen/Core>
#include <array>
#include <cstring>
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

// Builds a kernel that calls `loop(x, y, count)` on stretches of elements.
template <class Loop>
Prepared PrepareConversion(const PrepareContext& p, Loop loop) {
  const Layout layout = DenseLike(p.input(0));
  return Prepared(p).Want(0, layout).Give(0, layout).Run([loop](ExecutionContext& c) {
    const Tensor& x = c.input(0);
    Tensor& y = c.output(0);
    ParallelFor(x.size(), GrainFor(1), [&](int64_t begin, int64_t end) {
      loop(x.raw() + begin * SizeOf(x.dtype()), y.mutable_raw() + begin * SizeOf(y.dtype()),
           end - begin);
    });
  });
}

template <class To>
Prepared PrepareDecoding(const PrepareContext& p) {
  std::array<To, 256> values;
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<To>(DecodeStored(p.input(0).dtype, i));
  return PrepareConversion(p, [values](const void* x, void* y, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<To*>(y)[i] = values[static_cast<const uint8_t*>(x)[i]];
  });
}

Prepared PrepareCast(const Cast& op, PrepareContext& p) {
  const DType from = p.input(0).dtype;
  if (IsStorageInteger(from)) return PrepareDecoding<int8_t>(p);
  return IsStorageFloat(from) ? PrepareDecoding<float>(p)
                              : PrepareConversion(p, LoopFor(from, op.dtype));
}

using EncodedTypes = Types<float, double, uint8_t>;

Prepared PrepareEncoding(const CastToStorage& op, PrepareContext& p) {
  return PrepareConversion(p, [op, from = p.input(0).dtype](const void* x, void* y, int64_t count) {
    EncodedTypes::Dispatch(from, [&]<class From>() {
      for (int64_t i = 0; i < count; ++i)
        static_cast<uint8_t*>(y)[i] =
            EncodeStored(op.dtype, static_cast<const From*>(x)[i], op.saturate, op.rounding);
    });
  });
}

Prepared PrepareBitCast(const BitCast& op, PrepareContext& p) {
  // Kernels rely on a true bool being the byte 1.
  if (op.dtype == DType::kBool) return PrepareConversion(p, LoopFor(DType::kU8, DType::kBool));
  return PrepareConversion(p, [size = SizeOf(op.dtype)](const void* x, void* y, int64_t count) {
    std::memcpy(y, x, count * size);
  });
}

}  // namespace

void RegisterCast(Registry& registry) {
  AddKernel<Cast>(registry, "cast", AllDTypes(), PrepareCast);
  AddKernel<CastToStorage>(registry, "cast", EncodedTypes::DTypes(), PrepareEncoding);
  AddKernel<BitCast>(registry, "copy", AllDTypes(), PrepareBitCast);
}

}  // namespace oarlock::internal::kernels::native
