// The vector loops that convert f32 to and from quantized integers and 16-bit floats.

#include <limits>

#include "oarlock/kernels/common/simd/loops.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/simd/convert.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/common/simd/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::HWY_NAMESPACE {

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;

template <class T>
void QuantizeAll(const void* x, void* y, int64_t count, float scale, int zero_point) {
  const hn::Rebind<T, decltype(kFloats)> narrow;
  const auto low = hn::Set(kFloats, static_cast<float>(std::numeric_limits<T>::min() - zero_point));
  const auto high =
      hn::Set(kFloats, static_cast<float>(std::numeric_limits<T>::max() - zero_point));
  Simd<float>::ForEachVector(count, [&](int64_t i, int64_t width) OARLOCK_INLINE {
    auto value = hn::Div(hn::LoadN(kFloats, static_cast<const float*>(x) + i, width),
                         hn::Set(kFloats, scale));
    // The comparison is false for a NaN, which therefore becomes the lowest integer.
    value = hn::Min(hn::IfThenElse(hn::Gt(value, low), value, low), high);
    const auto whole = hn::Add(hn::NearestInt(value), hn::Set(kInts, zero_point));
    hn::StoreN(hn::DemoteTo(narrow, whole), narrow, static_cast<T*>(y) + i, width);
  });
}

template <class T>
void DequantizeAll(const void* x, void* y, int64_t count, float scale, int zero_point) {
  const hn::Rebind<T, decltype(kFloats)> narrow;
  Simd<float>::ForEachVector(count, [&](int64_t i, int64_t width) OARLOCK_INLINE {
    const auto stored = hn::LoadN(narrow, static_cast<const T*>(x) + i, width);
    auto whole = hn::Set(kInts, zero_point);
    if constexpr (sizeof(T) == 4) {
      whole = hn::Sub(stored, whole);
    } else {
      whole = hn::Sub(hn::PromoteTo(kInts, stored), whole);
    }
    hn::StoreN(hn::Mul(hn::ConvertTo(kFloats, whole), hn::Set(kFloats, scale)), kFloats,
               static_cast<float*>(y) + i, width);
  });
}

QuantizeLoop PickQuantize(DType from, DType to) {
  QuantizeLoop loop = DequantizeAll<int32_t>;
  if (from == DType::kI32) return loop;
  Types<int8_t, uint8_t, int16_t, uint16_t>::Dispatch(IsFloat(from) ? to : from, [&]<class T>() {
    loop = IsFloat(from) ? QuantizeAll<T> : DequantizeAll<T>;
  });
  return loop;
}

// A partial load or store is many times slower than a whole one, so only the last vector takes
// that.
template <class Half>
void NarrowAll(const void* x, void* y, int64_t count) {
  const hn::Rebind<Half, decltype(kFloats)> narrow;
  Simd<float>::ForEachVector(count, [&](int64_t i, int64_t width) OARLOCK_INLINE {
    const auto halves =
        hn::DemoteTo(narrow, Simd<float>::Load(static_cast<const float*>(x) + i, width));
    Half* to = static_cast<Half*>(y) + i;
    width == Simd<float>::kLanes ? hn::StoreU(halves, narrow, to)
                                 : hn::StoreN(halves, narrow, to, width);
  });
}

template <class Half>
void WidenAll(const void* x, void* y, int64_t count) {
  const hn::Rebind<Half, decltype(kFloats)> narrow;
  Simd<float>::ForEachVector(count, [&](int64_t i, int64_t width) OARLOCK_INLINE {
    const Half* from = static_cast<const Half*>(x) + i;
    const auto halves =
        width == Simd<float>::kLanes ? hn::LoadU(narrow, from) : hn::LoadN(narrow, from, width);
    Simd<float>::Store(hn::PromoteTo(kFloats, halves), static_cast<float*>(y) + i, width);
  });
}

CastLoop PickHalfCast(DType from, DType to) {
  if (from == DType::kBF16) return WidenAll<hwy::bfloat16_t>;
  if (to == DType::kBF16) return NarrowAll<hwy::bfloat16_t>;
  // Without F16C, Highway's conversions do not keep infinity and NaN.
  if (HWY_TARGET > HWY_AVX2) return nullptr;
  return from == DType::kF16 ? WidenAll<hwy::float16_t> : NarrowAll<hwy::float16_t>;
}

}  // namespace oarlock::internal::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels {

HWY_EXPORT(PickQuantize);
HWY_EXPORT(PickHalfCast);

CastLoop SimdHalfCast(DType from, DType to) { return HWY_DYNAMIC_DISPATCH(PickHalfCast)(from, to); }

QuantizeLoop SimdQuantize(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(PickQuantize)(from, to);
}

}  // namespace oarlock::internal::kernels
#endif
