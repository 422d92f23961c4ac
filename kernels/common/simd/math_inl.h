// Vector maths that is right for every input. Highway includes this once for each target.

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

// For a lambda on vectors.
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

// Hides where a value came from. GCC would else work out all that follows from it ahead of a loop,
// and keep that on the stack.
template <class T>
HWY_INLINE T Opaque(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Starts to fetch `count` elements into the second cache. The hardware does so only for loops that
// go through memory in order.
template <class T>
HWY_INLINE void Prefetch(const T* data, int64_t count = 1) {
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(data + i, 0, 2);
}

template <class T>
struct Simd {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr D d{};
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  // With AVX-512, part of a vector costs as little as a whole one.
  static constexpr bool kMasks = HWY_TARGET <= HWY_AVX3;

  static HWY_INLINE V Set(double value) { return hn::Set(d, static_cast<T>(value)); }

  // The first `count` lanes, or all of them. The rest read as zero.
  static HWY_INLINE V Load(const T* from, int64_t count) {
    if (count >= kLanes) return hn::LoadU(d, from);
    return LoadPart(from, count);
  }
  static HWY_INLINE void Store(V value, T* to, int64_t count) {
    if (count >= kLanes) return hn::StoreU(value, d, to);
    StorePart(value, to, count);
  }

  // Load, for loops in which few vectors are whole.
  static HWY_INLINE V LoadAny(const T* from, int64_t count) {
    return HWY_TARGET <= HWY_AVX2 ? LoadPart(from, std::min(count, kLanes)) : Load(from, count);
  }

  // Calls `body(start, width)` for the vectors that `count` elements make.
  template <class Body>
  static HWY_INLINE void ForEachVector(int64_t count, const Body& body) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) body(i, kLanes);
    if (i < count) body(i, count - i);
  }

  static HWY_INLINE V KeepNan(V x, V result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }
  // This keeps a NaN, since x86's min and max then return their second operand.
  static HWY_INLINE V Clamp(V x, V low, V high) { return hn::Min(high, hn::Max(low, x)); }

  static HWY_INLINE V Exp(V x) {
    if constexpr (sizeof(T) == 8) {
      return KeepNan(x, hn::Exp(d, hn::Clamp(x, Set(-800), Set(710))));
    } else {
      x = Clamp(x, Set(-104), Set(89));
      const V n = hn::Round(hn::Mul(x, Set(M_LOG2E)));
      const V near = ExpOfRest(x, n);
      if constexpr (kMasks) return hn::MulByFloorPow2(near, n);
      // In two steps, since 2^n itself may not be a normal number.
      const hn::RebindToSigned<D> integers;
      const auto power = [&](auto exponent) OARLOCK_INLINE {
        return hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(exponent, hn::Set(integers, 127))));
      };
      const auto whole = hn::ConvertInRangeTo(integers, n);
      const auto half = hn::ShiftRight<1>(whole);
      return hn::Mul(hn::Mul(near, power(half)), power(hn::Sub(whole, half)));
    }
  }

  // exp(x) times kExpScale, for x up to 0. That is a normal number wherever exp(x) is not zero.
  static constexpr bool kOwnScaling = sizeof(T) == 4 && !kMasks;
  static constexpr double kExpScale = kOwnScaling ? 0x1p32 : 1;
  static HWY_INLINE V ScaledExp(V x) {
    if constexpr (!kOwnScaling) {
      return Exp(x);
    } else {
      x = hn::Max(Set(-105), x);
      const V magic = Set(kMagic + 32);
      const V whole = hn::MulAdd(x, Set(M_LOG2E), magic);
      return hn::Mul(ExpOfRest(x, hn::Sub(whole, magic)), PowerOfTwo(whole));
    }
  }

  // 1 + exp(factor x). Next to the 1, it needs no care for results that are not normal numbers.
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

  // Highway's holds within a range. This adds the edges.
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
      // A Chebyshev fit with a relative error of 1.2e-7 for every x (Press et al., erfcc).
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
    // Highway's lose digits on larger angles.
    if (sizeof(T) == 4 && hn::AllTrue(d, hn::Lt(hn::Abs(x), Set(1000))))
      return sine ? hn::Sin(d, x) : hn::Cos(d, x);
    return EachLane(x, [](double value) { return sine ? std::sin(value) : std::cos(value); });
  }

 private:
#if HWY_TARGET <= HWY_AVX2
  // No CPU faults on a lane that is masked out, and oneDNN counts on that too.
  static HWY_INLINE V LoadPart(const T* from, int64_t count) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  }
  static HWY_INLINE void StorePart(V value, T* to, int64_t count) {
    // AMD's masked store takes a dozen cycles before AVX-512.
    if (!kMasks && 2 * count == kLanes) return hn::StoreU(hn::LowerHalf(value), hn::Half<D>(), to);
    hn::BlendedStore(value, hn::FirstN(d, count), d, to);
  }
#else
  // Long code.
  static HWY_NOINLINE V LoadPart(const T* from, int64_t count) { return hn::LoadN(d, from, count); }
  static HWY_NOINLINE void StorePart(V value, T* to, int64_t count) {
    hn::StoreN(value, d, to, count);
  }
#endif

  // exp(x - n ln 2), by a least-squares fit. ln 2 is in two parts, so that the difference is exact.
  static HWY_INLINE V ExpOfRest(V x, V n) {
    const V r = hn::NegMulAdd(n, Set(M_LN2 - 0.693359375), hn::NegMulAdd(n, Set(0.693359375), x));
    return Polynomial(r, std::array{0.00137511506, 0.00836898998, 0.0416695446, 0.166665178,
                                    0.499999885, 1.0, 1.0});
  }

  // Adding this rounds a float to a whole number n, and leaves the exponent of 2^n in the low bits.
  static constexpr double kMagic = 0x1.8p23 + 127;
  static HWY_INLINE V PowerOfTwo(V sum) {
    return hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<D>(), sum)));
  }

  // The highest power comes first.
  template <size_t N>
  static HWY_INLINE V Polynomial(V x, const std::array<double, N>& coefficients) {
    // A long one as two, of the odd and the even powers, which halves the wait.
    constexpr size_t kWays = N >= 10 && N % 2 == 0 ? 2 : 1;
    const V power = kWays == 2 ? hn::Mul(x, x) : x;
    std::array<V, kWays> sums;
    Unrolled<N>([&](size_t i) OARLOCK_INLINE {
      const V term = Set(coefficients[i]);
      sums[i % kWays] = i < kWays ? term : hn::MulAdd(sums[i % kWays], power, term);
    });
    return kWays == 2 ? hn::MulAdd(sums[0], x, sums.back()) : sums[0];
  }

  static HWY_INLINE V EachLane(V x, double (*function)(double)) {
    std::array<T, kLanes> lanes;
    hn::StoreU(x, d, lanes.data());
    for (T& lane : lanes) lane = function(lane);
    return hn::LoadU(d, lanes.data());
  }
};

// A pass along an axis works on a sequence of vectors. A row is cut into vectors, whose lanes are
// then reduced; columns take one lane each, and need no reduction.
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
