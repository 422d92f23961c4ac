// The integer vectors of the quantized microkernels. Highway includes this file once for each
// target, which is why its include guard toggles.

#if defined(OARLOCK_KERNELS_TUNED_QUANTIZED_INTEGERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef OARLOCK_KERNELS_TUNED_QUANTIZED_INTEGERS_INL_H_
#undef OARLOCK_KERNELS_TUNED_QUANTIZED_INTEGERS_INL_H_
#else
#define OARLOCK_KERNELS_TUNED_QUANTIZED_INTEGERS_INL_H_
#endif

#include <cstring>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<F::D> kI32;
inline constexpr hn::Repartition<int16_t, F::D> kI16;
inline constexpr hn::Repartition<int8_t, F::D> kI8;
inline constexpr hn::Repartition<uint8_t, F::D> kU8;
// This has one byte for each lane of a vector of floats.
inline constexpr hn::Rebind<uint8_t, F::D> kNarrow;
using Shorts = hn::Vec<decltype(kI16)>;
using Ints = hn::Vec<decltype(kI32)>;
inline constexpr int64_t kVectorBytes = 4 * F::kLanes;

// Adds to a sum, in a way that stops GCC from regrouping a chain of such additions. It would then
// spill their terms.
template <class V>
HWY_INLINE void Accumulate(V& sum, V term) {
  sum = hn::Add(sum, term);
#if HWY_TARGET <= HWY_SSE4
  asm("" : "+v"(sum.raw));
#endif
}

// Puts the four bytes at `from` into every lane.
HWY_INLINE Ints BroadcastQuad(const void* from) {
  int32_t quad = 0;
  std::memcpy(&quad, from, sizeof(quad));
  return hn::Set(kI32, quad);
}

HWY_INLINE Ints LoadQuads(const void* from) {
  return hn::Load(kI32, static_cast<const int32_t*>(from));
}

// Loads `width` bytes as floats, after an exclusive or with `flip`.
HWY_INLINE Floats LoadBytes(const uint8_t* from, int64_t width, uint8_t flip) {
  const auto bytes =
      width >= F::kLanes ? hn::LoadU(kNarrow, from) : hn::LoadN(kNarrow, from, width);
  return hn::ConvertTo(F::d, hn::PromoteTo(kI32, hn::Xor(bytes, hn::Set(kNarrow, flip))));
}

// Multiplies unsigned by signed bytes, and adds the products in pairs, which saturates at 16 bits.
HWY_INLINE Shorts MultiplyPairs(Ints unsigned_bytes, Ints signed_bytes) {
  return hn::SatWidenMulPairwiseAdd(kI16, hn::BitCast(kU8, unsigned_bytes),
                                    hn::BitCast(kI8, signed_bytes));
}

HWY_INLINE Ints AddPairs(Shorts pairs) {
  return hn::WidenMulPairwiseAdd(kI32, pairs, hn::Set(kI16, 1));
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
