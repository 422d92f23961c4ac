// Vector helpers, and elementary functions that are right for every input, including infinities and
// NaN. Highway includes this file once for each target, which is why its include guard toggles.

#if defined(OARLOCK_KERNELS_COMMON_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OARLOCK_KERNELS_COMMON_SIMD_MATH_INL_H_
#undef OARLOCK_KERNELS_COMMON_SIMD_MATH_INL_H_
#else
#define OARLOCK_KERNELS_COMMON_SIMD_MATH_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

// Every lambda that works on vectors needs this, to be compiled for the current target and inlined.
#define OARLOCK_INLINE HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A loop that is always unrolled, so that the arrays it indexes can stay in registers.
template <int count, class Body>
HWY_INLINE void Unrolled(const Body& body) {
#pragma GCC unroll 32
  for (int i = 0; i < count; ++i) body(i);
}

// Hides the origin of a value from the optimiser. Otherwise GCC computes every address that derives
// from it ahead of the loop, and spills them all to the stack.
template <class T>
HWY_INLINE T Opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Prefetches `count` elements into the L2 cache. The hardware prefetcher helps only loops that go
// through memory in order.
template <class T>
HWY_INLINE void Prefetch(const T* data, int64_t count = 1) {
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(data + i, 0, 2);
}

// The full-width vector of T on the current target, with loads, stores and maths on it.
template <class T>
struct Simd {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  // AVX-512 has mask registers, so a partial vector costs no more than a whole one there.
  static constexpr bool kMasks = HWY_TARGET <= HWY_AVX3;

  static HWY_INLINE V Set(double value) { return hn::Set(d, static_cast<T>(value)); }

  // Load and Store move the first `count` lanes, or all of them if `count` is larger. Lanes that
  // are not loaded are zero.
  static HWY_INLINE V Load(const T* from, int64_t count) {
    if (count >= kLanes) return hn::LoadU(d, from);
    return LoadPart(from, count);
  }
  static HWY_INLINE void Store(V value, T* to, int64_t count) {
    if (count >= kLanes) return hn::StoreU(value, d, to);
    StorePart(value, to, count);
  }

  // Does what Load does, but without a branch where masked loads exist. It suits loops in which few
  // vectors are whole.
  static HWY_INLINE V LoadAny(const T* from, int64_t count) {
    return HWY_TARGET <= HWY_AVX2 ? LoadPart(from, std::min(count, kLanes)) : Load(from, count);
  }

  // Cuts `count` elements into vectors, and calls `body(start, width)` for each.
  template <class Body>
  static HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) body(i, kLanes);
    if (i < count) body(i, count - i);
  }

  static HWY_INLINE V KeepNan(V x, V result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
  // This keeps a NaN, because x86's min and max return their second operand if either is NaN.
  static HWY_INLINE V Clamp(V x, V low, V high) { return hn::Min(high, hn::Max(low, x)); }

  // Computes exp(x) as 2^n * exp(x - n ln 2). Beyond the clamps, the result is zero or infinite.
  static HWY_INLINE V Exp(V x) {
    if constexpr (sizeof(T) == 8) {
      return KeepNan(x, hn::Exp(d, hn::Clamp(x, Set(-800), Set(710))));
    } else {
      x = Clamp(x, Set(-104), Set(89));
      const V n = hn::Round(hn::Mul(x, Set(M_LOG2E)));
      const V near = ExpOfRemainder(x, n);
      if constexpr (kMasks) return hn::MulByFloorPow2(near, n);
      // Multiply by 2^n in two halves, because 2^n itself may not be a normal number.
      const hn::RebindToSigned<D> integers;
      const auto power = [&](auto exponent) OARLOCK_INLINE {
        return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(integers, 127))));
      };
      const auto whole = hn::ConvertInRangeTo(integers, n);
      const auto half = hn::ShiftRight<1>(whole);
      return hn::Mul(hn::Mul(near, power(half)), power(hn::Sub(whole, half)));
    }
  }

  // ScaledExp returns exp(x) * kExpScale for x <= 0. Without AVX-512, the f32 scale keeps the
  // result a normal number wherever exp(x) is not zero, so that one multiplication by a power of
  // two is enough.
  static constexpr bool kOwnScaling = sizeof(T) == 4 && !kMasks;
  static constexpr double kExpScale = kOwnScaling ? 0x1p32 : 1;
  static HWY_INLINE V ScaledExp(V x) {
    if constexpr (!kOwnScaling) {
      return Exp(x);
    } else {
      x = hn::Max(Set(-105), x);
      const V magic = Set(kMagic + 32);
      const V whole = hn::MulAdd(x, Set(M_LOG2E), magic);
      return hn::Mul(ExpOfRemainder(x, hn::Sub(whole, magic)), PowerOfTwo(whole));
    }
  }

  // Returns 1 + exp(factor * x). A denormal exponential vanishes beside the 1, so this can skip the
  // care that Exp takes over those. The polynomial approximates 2^r for r in [-0.5, 0.5].
  static HWY_INLINE V OnePlusExp(V factor, V x) {
    if constexpr (!kOwnScaling) {
      return hn::Add(Set(1), Exp(hn::Mul(factor, x)));
    } else {
      const V power = Clamp(hn::Mul(hn::Mul(factor, Set(M_LOG2E)), x), Set(-127), Set(128));
      const V magic = Set(kMagic);
      const V whole = hn::Add(power, magic);
      const V near = Polynomial(
          hn::Sub(power, hn::Sub(whole, magic)),
          std::array{0.00132647369, 0.00967151657, 0.0555073376, 0.24022242, 0.693146978, 1.0});
      return hn::MulAdd(near, PowerOfTwo(whole), Set(1));
    }
  }

  // Highway's Log is valid only for positive finite inputs. This adds the other cases.
  static HWY_INLINE V Log(V x) {
    V y = hn::IfThenElse(hn::IsFinite(x), hn::Log(d, x), x);
    y = hn::IfThenElse(hn::Eq(x, Set(0)), hn::Neg(hn::Inf(d)), y);
    return hn::IfThenElse(hn::Lt(x, Set(0)), hn::NaN(d), y);
  }

  static HWY_INLINE V Sigmoid(V x) {
    const V e = ScaledExp(hn::Neg(hn::Abs(x)));
    const V one = Set(kExpScale);
    return hn::Div(hn::IfThenElse(hn::Lt(x, Set(0)), e, one), hn::Add(e, one));
  }

  static HWY_INLINE V Erfc(V x) {
    if constexpr (sizeof(T) == 8) {
      return EachLane(x, [](double value) { return std::erfc(value); });
    } else {
      // This is a Chebyshev fit with a relative error of 1.2e-7 for every x (Press et al., erfcc).
      const V z = hn::Abs(x);
      const V t = hn::Div(Set(2), hn::Add(z, Set(2)));
      const V fit =
          Polynomial(t, std::array{0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807,
                                   -0.18628806, 0.09678418, 0.37409196, 1.00002368, -1.26551223});
      const V tail = hn::Mul(hn::Mul(t, Set(1 / kExpScale)), ScaledExp(hn::NegMulAdd(z, z, fit)));
      return hn::IfThenElse(hn::Lt(x, Set(0)), hn::Sub(Set(2), tail), tail);
    }
  }

  static HWY_INLINE V Erf(V x) {
    if constexpr (sizeof(T) == 8) {
      return EachLane(x, [](double value) { return std::erf(value); });
    } else {
      // Near zero, 1 - erfc cancels, and Taylor's series takes over.
      const V series = Polynomial(
          hn::Mul(x, x), std::array{-1.0 / 1320, 1.0 / 216, -1.0 / 42, 1.0 / 10, -1.0 / 3, 1.0});
      return hn::IfThenElse(hn::Lt(hn::Abs(x), Set(0.5)),
                            hn::Mul(hn::Mul(x, Set(M_2_SQRTPI)), series),
                            hn::CopySign(hn::Sub(Set(1), Erfc(hn::Abs(x))), x));
    }
  }

  template <bool sine>
  static HWY_INLINE V SinOrCos(V x) {
    // Highway's Sin and Cos lose digits on larger angles, so those and all f64 go to the C library.
    if (sizeof(T) == 4 && hn::AllTrue(d, hn::Lt(hn::Abs(x), Set(1000))))
      return sine ? hn::Sin(d, x) : hn::Cos(d, x);
    return EachLane(x, [](double value) { return sine ? std::sin(value) : std::cos(value); });
  }

 private:
#if HWY_TARGET <= HWY_AVX2
  // No CPU faults on a lane that is masked out, so this may be used at the end of an allocation.
  static HWY_INLINE V LoadPart(const T* from, int64_t count) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  }
  static HWY_INLINE void StorePart(V value, T* to, int64_t count) {
    // On AMD CPUs without AVX-512 a masked store takes a dozen cycles, so half a vector is stored
    // without a mask.
    if (!kMasks && 2 * count == kLanes) return hn::StoreU(hn::LowerHalf(value), hn::Half<D>(), to);
    hn::BlendedStore(value, hn::FirstN(d, count), d, to);
  }
#else
  // These targets have no masked moves. Their partial loads and stores take many instructions, and
  // so are not inlined.
  static HWY_NOINLINE V LoadPart(const T* from, int64_t count) { return hn::LoadN(d, from, count); }
  static HWY_NOINLINE void StorePart(V value, T* to, int64_t count) {
    hn::StoreN(value, d, to, count);
  }
#endif

  // Returns exp(x - n ln 2) by a least-squares fit. ln 2 is split into two parts, so that the first
  // subtraction is exact.
  static HWY_INLINE V ExpOfRemainder(V x, V n) {
    const V r = hn::NegMulAdd(n, Set(M_LN2 - 0.693359375), hn::NegMulAdd(n, Set(0.693359375), x));
    return Polynomial(r, std::array{0.00137511506, 0.00836898998, 0.0416695446, 0.166665178,
                                    0.499999885, 1.0, 1.0});
  }

  // Adding this constant rounds a float to a whole number n, and leaves the biased exponent of 2^n
  // in the low bits of the sum. PowerOfTwo shifts those bits into place.
  static constexpr double kMagic = 0x1.8p23 + 127;
  static HWY_INLINE V PowerOfTwo(V sum) {
    return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), sum)));
  }

  // Evaluates a polynomial by Horner's rule. The coefficient of the highest power comes first.
  template <size_t N>
  static HWY_INLINE V Polynomial(V x, const std::array<double, N>& coefficients) {
    // A long polynomial is split into its odd and even powers, which halves the chain of dependent
    // multiply-adds.
    constexpr size_t kWays = N >= 10 && N % 2 == 0 ? 2 : 1;
    const V power = kWays == 2 ? hn::Mul(x, x) : x;
    std::array<V, kWays> sums;
    Unrolled<N>([&](size_t i) OARLOCK_INLINE {
      const V term = Set(coefficients[i]);
      sums[i % kWays] = i < kWays ? term : hn::MulAdd(sums[i % kWays], power, term);
    });
    return kWays == 2 ? hn::MulAdd(sums[0], x, sums.back()) : sums[0];
  }

  // Applies a scalar function to each lane.
  static HWY_INLINE V EachLane(V x, double (*function)(double)) {
    std::array<T, kLanes> lanes;
    hn::StoreU(x, d, lanes.data());
    for (T& lane : lanes) lane = function(lane);
    return hn::LoadU(d, lanes.data());
  }
};

// Views an axis as a sequence of vectors at the offsets 0, stride, ... up to `end`. If the axis is
// contiguous (`is_row`), it is cut into vectors, and a sum must also add up their lanes. Otherwise
// each of `columns` adjacent lines has one lane, and the lanes stay apart.
template <class T, bool is_row>
struct Vectors {
  using S = Simd<T>;
  using V = typename S::V;

  int64_t end;
  int64_t stride;
  int64_t columns;

  HWY_INLINE int64_t Width(int64_t at) const { return is_row ? end - at : columns; }
  HWY_INLINE V Load(const T* from, int64_t at) const { return S::Load(from + at, Width(at)); }
  HWY_INLINE void Store(V value, T* to, int64_t at) const { S::Store(value, to + at, Width(at)); }
  // Lanes past the end of a row become `neutral`.
  HWY_INLINE V Trim(V value, int64_t at, V neutral) const {
    if (!is_row || Width(at) >= S::kLanes) return value;
    return hn::IfThenElse(hn::FirstN(S::d, Width(at)), value, neutral);
  }
  static HWY_INLINE V Sum(V lanes) { return is_row ? hn::SumOfLanes(S::d, lanes) : lanes; }
};

}  // namespace oarlock::internal::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
