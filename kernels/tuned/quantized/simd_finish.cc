// Turns a tile of sums into results. It takes four rows by two vectors at a time into registers, so
// that each choice between steps is made once for all eight.

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "oarlock/kernels/tuned/quantized/loops.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/cpu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/quantized/simd_finish.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/quantized/integers_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

constexpr int kFinishRows = 4;

// Four rows of a tile, from one column on. Past the tile's last row, that row is repeated.
template <int vectors, bool whole>
struct FinishGroup {
  Floats values[kFinishRows][vectors];
  int64_t offsets[kFinishRows];  // The rows start here in the result.
  int64_t channel;
  int64_t columns;  // This counts only if the one vector is not whole.

  HWY_INLINE int64_t width() const { return whole ? F::kLanes : columns; }

  template <class Body>
  HWY_INLINE void Each(const Body& body) {
    Unrolled<kFinishRows>([&](int r) OARLOCK_INLINE {
      Unrolled<vectors>([&](int v) OARLOCK_INLINE { body(values[r][v], r, v * F::kLanes); });
    });
  }
  template <class Function>
  HWY_INLINE void Map(const Function& function) {
    Each([&](Floats& x, int, int64_t) OARLOCK_INLINE { x = function(x); });
  }

  // Combines the values with an operand that is the same in every row.
  template <class Function>
  HWY_INLINE void WithVector(const FinishStep& step, const void* data, const Function& function) {
    const auto* operand = static_cast<const float*>(data);
    Unrolled<vectors>([&](int v) OARLOCK_INLINE {
      const Floats other = step.form == FinishStep::Form::kScalar
                               ? hn::Set(F::d, *operand)
                               : F::Load(operand + channel + v * F::kLanes, width());
      Unrolled<kFinishRows>([&](int r)
                                OARLOCK_INLINE { values[r][v] = function(values[r][v], other); });
    });
  }

  template <class Function>
  HWY_INLINE void WithOperand(const FinishStep& step, const void* data, const Function& function) {
    if (step.form == FinishStep::Form::kWhole) {
      Each([&](Floats& x, int r, int64_t at) OARLOCK_INLINE {
        x = function(x, F::Load(static_cast<const float*>(data) + offsets[r] + at, width()));
      });
    } else if (step.form == FinishStep::Form::kWhole8) {
      Each([&](Floats& x, int r, int64_t at) OARLOCK_INLINE {
        const Floats stored =
            LoadBytes(static_cast<const uint8_t*>(data) + offsets[r] + at, width(), step.flip);
        x = function(x,
                     hn::Mul(hn::Sub(stored, hn::Set(F::d, step.beta)), hn::Set(F::d, step.alpha)));
      });
    } else {
      WithVector(step, data, function);
    }
  }

  HWY_INLINE void Apply(const FinishStep& step, const void* const* inputs) {
    using enum FinishStep::Kind;
    const Floats alpha = hn::Set(F::d, step.alpha);
    const Floats beta = hn::Set(F::d, step.beta);
    const auto leak = [](Floats x, Floats slope) OARLOCK_INLINE {
      return hn::IfThenElse(hn::Lt(x, F::Set(0)), hn::Mul(x, slope), x);
    };
    switch (step.kind) {
      case kLinear:
        return Map([&](Floats x) OARLOCK_INLINE { return hn::MulAdd(x, alpha, beta); });
      case kRound:
        return Map([](Floats x) OARLOCK_INLINE { return hn::Round(x); });
      case kClip:
        return Map([&](Floats x) OARLOCK_INLINE { return F::Clamp(x, alpha, beta); });
      case kHardSwish:
        return Map([&](Floats x) OARLOCK_INLINE {
          return hn::Mul(x, F::Clamp(hn::MulAdd(x, alpha, beta), F::Set(0), F::Set(1)));
        });
      case kLeakyRelu:
        return Map([&](Floats x) OARLOCK_INLINE { return leak(x, alpha); });
      case kAdd:
        return WithOperand(step, inputs[step.input],
                           [](Floats x, Floats y) OARLOCK_INLINE { return hn::Add(x, y); });
      case kMul:
        return WithOperand(step, inputs[step.input],
                           [](Floats x, Floats y) OARLOCK_INLINE { return hn::Mul(x, y); });
      case kPrelu:
        return WithVector(step, inputs[step.input], leak);
    }
  }

  HWY_INLINE void Quantize(const FinishPass& pass) {
    const uint8_t flip = FlipToUnsigned(pass.dtype);
    const int zero = pass.zero_point + flip;
    // Adding this rounds a small float to even, and leaves the integer in its low bits.
    constexpr float kRounder = 0x1.8p23;
    const Ints bits_of_zero = hn::Set(kI32, std::bit_cast<int32_t>(kRounder) - zero);
    const Floats inverse = hn::Set(F::d, pass.inverse_scale);
    // x86's maximum gives its second operand for a NaN, which so becomes the lowest integer. The
    // narrowing saturates.
    const auto round = [&](Floats x) OARLOCK_INLINE {
      x = hn::Min(hn::Max(hn::Mul(x, inverse), F::Set(-256)), F::Set(256));
      return hn::Sub(hn::BitCast(kI32, hn::Add(x, F::Set(kRounder))), bits_of_zero);
    };
    Unrolled<kFinishRows>([&](int r) OARLOCK_INLINE {
      uint8_t* to = static_cast<uint8_t*>(pass.y) + offsets[r];
      if constexpr (vectors == 2) {
        const hn::Rebind<uint8_t, decltype(kI16)> bytes;
        const auto both = hn::OrderedDemote2To(kI16, round(values[r][0]), round(values[r][1]));
        hn::StoreU(hn::Xor(hn::DemoteTo(bytes, both), hn::Set(bytes, flip)), bytes, to);
      } else {
        const auto bytes =
            hn::Xor(hn::DemoteTo(kNarrow, round(values[r][0])), hn::Set(kNarrow, flip));
        whole ? hn::StoreU(bytes, kNarrow, to) : hn::StoreN(bytes, kNarrow, to, columns);
      }
    });
  }
};

template <int vectors, bool whole>
HWY_NOINLINE void FinishColumns(const SumTile& given, const FinishPass& pass, int64_t column) {
  const SumTile tile =
      given;  // A store of bytes could change the original, for all the compiler knows.
  FinishGroup<vectors, whole> group;
  group.channel = tile.channel + column;
  group.columns = tile.columns - column;
  Ints corrections[vectors];
  Floats scales[vectors];
  Floats bias[vectors];
  Unrolled<vectors>([&](int v) OARLOCK_INLINE {
    const int64_t at = v * F::kLanes;
    corrections[v] = tile.column_sums == nullptr
                         ? hn::Zero(kI32)
                         : hn::Mul(hn::LoadU(kI32, tile.column_sums + column + at),
                                   hn::Set(kI32, tile.data_zero));
    scales[v] = hn::Set(F::d, pass.scale);
    if (pass.channel_scales != nullptr)
      scales[v] =
          hn::Mul(scales[v], F::Load(pass.channel_scales + group.channel + at, group.width()));
    bias[v] = pass.bias ? F::Load(pass.bias + group.channel + at, group.width()) : F::Set(-0.0);
  });
  for (int64_t first = 0; first < tile.rows; first += kFinishRows) {
    int64_t rows[kFinishRows];
    const auto sums_at = [&](int r, int64_t at) OARLOCK_INLINE {
      return static_cast<float*>(tile.sums) + rows[r] * tile.stride + column + at;
    };
    Unrolled<kFinishRows>([&](int r) OARLOCK_INLINE {
      rows[r] = std::min(first + r, tile.rows - 1);
      group.offsets[r] = tile.OffsetOf(rows[r]) + column;
    });
    // Until they are converted, the values hold the bits of the integer sums.
    group.Each([&](Floats& x, int r, int64_t at) OARLOCK_INLINE {
      x = hn::BitCast(F::d, hn::Sub(LoadQuads(sums_at(r, at)), corrections[at / F::kLanes]));
    });
    if (tile.row_sums != nullptr) {
      group.Each([&](Floats& x, int r, int64_t at) OARLOCK_INLINE {
        const Ints term = hn::Mul(hn::LoadU(kI32, tile.weight_zeros + column + at),
                                  hn::Set(kI32, tile.row_sums[rows[r]]));
        x = hn::BitCast(F::d, hn::Sub(hn::BitCast(kI32, x), term));
      });
    }
    if (pass.dtype != DType::kI32) {
      if (tile.column_sums != nullptr)
        group.Map([](Floats x)
                      OARLOCK_INLINE { return hn::ConvertTo(F::d, hn::BitCast(kI32, x)); });
      group.Each([&](Floats& x, int, int64_t at) OARLOCK_INLINE {
        x = hn::MulAdd(x, scales[at / F::kLanes], bias[at / F::kLanes]);
      });
      for (const FinishStep& step : pass.steps) group.Apply(step, pass.inputs);
    } else if (tile.column_sums == nullptr) {
      group.Map([](Floats x)
                    OARLOCK_INLINE { return hn::BitCast(F::d, hn::ConvertInRangeTo(kI32, x)); });
    }
    if (pass.y == nullptr) {
      group.Each([&](Floats& x, int r, int64_t at)
                     OARLOCK_INLINE { hn::Store(x, F::d, sums_at(r, at)); });
    } else if (Is8Bit(pass.dtype)) {
      group.Quantize(pass);
    } else {
      group.Each([&](Floats& x, int r, int64_t at) OARLOCK_INLINE {
        F::Store(x, static_cast<float*>(pass.y) + group.offsets[r] + at, group.width());
      });
    }
  }
}

void FinishTile(const SumTile& tile, const FinishPass& pass) {
  int64_t column = 0;
  for (; column + 2 * F::kLanes <= tile.columns; column += 2 * F::kLanes)
    FinishColumns<2, true>(tile, pass, column);
  if (column + F::kLanes <= tile.columns)
    FinishColumns<1, true>(tile, pass, std::exchange(column, column + F::kLanes));
  if (column < tile.columns) FinishColumns<1, false>(tile, pass, column);
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(FinishTile);
FinishLoop SimdFinish() { return HWY_DYNAMIC_POINTER(FinishTile); }

}  // namespace oarlock::internal::kernels::tuned
#endif
