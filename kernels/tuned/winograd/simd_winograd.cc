// The two-dimensional Winograd transforms (Lavin and Gray, 2015). Each struct below defines the
// one-dimensional transforms of one variant, and Winograd<Form> applies them along both axes.
//
// A vector holds L channels of one pixel, so no transform moves data between lanes. The working set
// is one tile of n x n vectors, where n is 4 or 6. Position j * n + i is row i of column j.
//
//   input transform, for each tile and each vector of channels:
//     load n x n pixels, with zeros for the padding
//     transform each row, then each column, and store n * n positions
//   output transform, for each tile and each vector of filters:
//     load n * n products, and transform each column
//     for each output row: transform it, add the bias, apply the register epilogue and store

#include <algorithm>
#include <array>
#include <utility>

#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/platform/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/tuned/winograd/simd_winograd.cc"
#include <hwy/foreach_target.h>

#include "oarlock/kernels/tuned/gemm/epilogue_inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE {

// F(2, 3) makes two outputs from three taps. It interpolates at 0, 1, -1 and infinity.
struct TwoOutputs {
  static constexpr int kSide = 2;
  static constexpr int kTaps = 3;
  using Points = std::array<Floats, 4>;

  static HWY_INLINE Points Input(const Points& d) {
    return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  }
  static HWY_INLINE Points Weights(Floats g0, Floats g1, Floats g2) {
    return {hn::Neg(g0), (g0 + g2 + g1) * F::Set(0.5), (g0 + g2 - g1) * F::Set(0.5), g2};
  }
  static HWY_INLINE std::array<Floats, kSide> Output(const Points& m) {
    return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]};
  }
};

// F(3, 2) makes three outputs from two taps. It has the same points, and so the same input
// transform.
struct ThreeOutputs : TwoOutputs {
  static constexpr int kSide = 3;
  static constexpr int kTaps = 2;

  static HWY_INLINE Points Weights(Floats g0, Floats g1) {
    return {hn::Neg(g0), (g0 + g1) * F::Set(0.5), (g0 - g1) * F::Set(0.5), g1};
  }
  static HWY_INLINE std::array<Floats, kSide> Output(const Points& m) {
    return {m[0] + m[1] + m[2], m[1] - m[2], m[1] + m[2] + m[3]};
  }
};

// F(4, 3) makes four outputs from three taps. It interpolates at 0, a, -a, b, -b and infinity.
// These a and b lose less to rounding than the usual 1 and 2, and their powers are exact in f32.
struct FourOutputs {
  static constexpr int kSide = 4;
  static constexpr int kTaps = 3;
  static constexpr double a = 0.625;
  static constexpr double b = 1.5;
  // Each factor is one over the product of a point's differences from the other finite points.
  static constexpr double kAtA = 0.5 / (a * a * (a * a - b * b));
  static constexpr double kAtB = 0.5 / (b * b * (b * b - a * a));
  static constexpr std::array<double, 6> kFactors = {
      1 / (a * a * b * b), kAtA, kAtA, kAtB, kAtB, 1};
  using Points = std::array<Floats, 6>;

  static HWY_INLINE Points Input(const Points& d) {
    const Floats even_a = Axpy(-b * b, d[2], d[4]);
    const Floats odd_a = Axpy(-b * b, d[1], d[3]);
    const Floats even_b = Axpy(-a * a, d[2], d[4]);
    const Floats odd_b = Axpy(-a * a, d[1], d[3]);
    return {Axpy(a * a * b * b, d[0], Axpy(-a * a - b * b, d[2], d[4])),
            Axpy(a, odd_a, even_a),
            Axpy(-a, odd_a, even_a),
            Axpy(b, odd_b, even_b),
            Axpy(-b, odd_b, even_b),
            Axpy(a * a * b * b, d[1], Axpy(-a * a - b * b, d[3], d[5]))};
  }
  static HWY_INLINE Points Weights(Floats g0, Floats g1, Floats g2) {
    const auto at = [&](double point, double factor) OARLOCK_INLINE {
      return Axpy(point, g1, Axpy(point * point, g2, g0)) * F::Set(factor);
    };
    return {g0 * F::Set(kFactors[0]), at(a, kAtA), at(-a, kAtA), at(b, kAtB), at(-b, kAtB), g2};
  }
  static HWY_INLINE std::array<Floats, kSide> Output(const Points& m) {
    const Floats sum_a = m[1] + m[2];
    const Floats gap_a = m[1] - m[2];
    const Floats sum_b = m[3] + m[4];
    const Floats gap_b = m[3] - m[4];
    return {m[0] + sum_a + sum_b, Axpy(a, gap_a, F::Set(b) * gap_b),
            Axpy(a * a, sum_a, F::Set(b * b) * sum_b),
            Axpy(a * a * a, gap_a, Axpy(b * b * b, gap_b, m[5]))};
  }
};

// The adjoints of F(4, 3), for the gradient of the weights. The adjoint of the output transform is
// named Input, so that Winograd<Form>::Input can apply it to tiles of the upstream gradient.
struct FourAdjoint : FourOutputs {
  static HWY_INLINE Points Input(const Points& d) {
    const Floats even_a = Axpy(a * a, d[2], d[0]);
    const Floats odd_a = Axpy(a * a, d[3], d[1]);
    const Floats even_b = Axpy(b * b, d[2], d[0]);
    const Floats odd_b = Axpy(b * b, d[3], d[1]);
    return {d[0],
            Axpy(a, odd_a, even_a),
            Axpy(-a, odd_a, even_a),
            Axpy(b, odd_b, even_b),
            Axpy(-b, odd_b, even_b),
            d[3]};
  }
  // This is the adjoint of the weight transform.
  static HWY_INLINE std::array<Floats, kTaps> Taps(const Points& m) {
    const Floats sum_a = (m[1] + m[2]) * F::Set(kAtA);
    const Floats sum_b = (m[3] + m[4]) * F::Set(kAtB);
    return {Axpy(kFactors[0], m[0], sum_a + sum_b),
            Axpy(a * kAtA, m[1] - m[2], (m[3] - m[4]) * F::Set(b * kAtB)),
            Axpy(a * a, sum_a, Axpy(b * b, sum_b, m[5]))};
  }
};

// Implements WinogradAdjoints::taps, which turns 6 x 6 positions into 3 x 3 taps. It is a template
// so that it is compiled only for the targets that use it.
template <class Form = FourAdjoint>
void GatherTaps(const float* sums, int64_t rows, int64_t width, int64_t position_stride,
                const WinogradAdjoints::Taps& shared) {
  const WinogradAdjoints::Taps taps = shared;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t c = 0; c < taps.columns; c += F::kLanes) {
      const float* from = sums + row * width + c;
      std::array<std::array<Floats, 3>, 6> halves;
      typename Form::Points m;
      Unrolled<6>([&](int j) OARLOCK_INLINE {
        Unrolled<6>([&](int i) OARLOCK_INLINE {
          m[i] = hn::Load(F::d, std::exchange(from, Opaque(from + position_stride)));
        });
        halves[j] = Form::Taps(m);
      });
      float* to = taps.data + row * taps.stride + c;
      Unrolled<3>([&](int i) OARLOCK_INLINE {
        Unrolled<6>([&](int j) OARLOCK_INLINE { m[j] = halves[j][i]; });
        const std::array<Floats, 3> line = Form::Taps(m);
        Unrolled<3>([&](int j) OARLOCK_INLINE {
          Prefetch(to + 4 * taps.stride);
          F::Store(taps.add ? line[j] + F::Load(to, taps.columns - c) : line[j], to,
                   taps.columns - c);
          to = Opaque(to + taps.tap_stride);
        });
      });
    }
  }
}

template <class Form>
struct Winograd {
  static constexpr int kSide = Form::kSide;
  static constexpr int kTaps = Form::kTaps;
  static constexpr int kPoints = kSide + kTaps - 1;
  using Points = typename Form::Points;

  // Calls `body(index, image, row, column)` for each tile, with the coordinates of its first
  // output.
  template <class Body>
  static HWY_INLINE void ForEachTile(const WinogradTiles& t, const Body& body) {
    const int64_t across = CeilDiv(t.image.w.output, kSide);
    const int64_t down = CeilDiv(t.image.h.output, kSide);
    for (int64_t i = 0; i < t.count; ++i) {
      const int64_t tile = t.first + i;
      body(i, tile / across / down, tile / across % down * kSide, tile % across * kSide);
    }
  }

  // Transforms one vector of channels of one tile. `read(i, j)` is called in row-major order.
  template <class Read>
  static HWY_INLINE void InputTile(const Read& read, float* to, int64_t stride) {
    std::array<Points, kPoints> rows;
    Unrolled<kPoints>([&](int i) OARLOCK_INLINE {
      Points d;
      Unrolled<kPoints>([&](int j) OARLOCK_INLINE { d[j] = read(i, j); });
      rows[i] = Form::Input(d);
    });
    Unrolled<kPoints>([&](int j) OARLOCK_INLINE {
      Points d;
      Unrolled<kPoints>([&](int i) OARLOCK_INLINE { d[i] = rows[i][j]; });
      d = Form::Input(d);
      Unrolled<kPoints>([&](int i) OARLOCK_INLINE {
        hn::Store(d[i], F::d, to);
        to = Opaque(to + stride);
      });
    });
  }

  static void Input(const WinogradTiles& tiles, const float* x, float* transformed) {
    const WinogradTiles t = tiles;
    const int64_t height = t.image.h.input;
    const int64_t width = t.image.w.input;
    const int64_t channels = t.image.channels;
    const int64_t taken = t.max_channels > 0 ? t.max_channels : channels;
    ForEachTile(t, [&](int64_t index, int64_t image, int64_t top, int64_t left) OARLOCK_INLINE {
      top -= t.image.h.pad_begin;
      left -= t.image.w.pad_begin;
      const auto [i0, i1] = StepsWithin(top, 1, kPoints, height);
      const auto [j0, j1] = StepsWithin(left, 1, kPoints, width);
      // Bit i * kPoints + j is set if pixel (i, j) of the tile lies in the image and not in the
      // padding.
      uint64_t real = 0;
      for (int64_t i = i0; i < i1; ++i)
        real |= ((uint64_t{1} << j1) - (uint64_t{1} << j0)) << i * kPoints;
      const bool inside = i1 - i0 == kPoints && j1 - j0 == kPoints;
      const float* corner = x + ((image * height + top) * width + left) * channels;
      const int64_t row = width * channels;
      for (int64_t c = 0; c < taken; c += F::kLanes) {
        float* to = transformed + index * t.tile_stride + c * t.channel_factor;
        // Prefetch this channel vector's share of the pixels that the tile after the next is the
        // first to read.
        const float* ahead =
            corner + (kTaps - 1) * row + (2 * kSide + kTaps - 1) * channels + c * kSide;
        Unrolled<kSide>([&](int) OARLOCK_INLINE {
          Prefetch(std::exchange(ahead, Opaque(ahead + row)), kSide * F::kLanes);
        });
        const float* next = corner + c;
        const auto place = [&](int j) OARLOCK_INLINE {
          return std::exchange(next,
                               Opaque(next + (j + 1 < kPoints ? channels : row - j * channels)));
        };
        const auto read = [&](int, int j) OARLOCK_INLINE { return hn::LoadU(F::d, place(j)); };
        const auto read_part = [&](int i, int j) OARLOCK_INLINE {
          const float* at = place(j);
          return F::LoadAny((Opaque(real) >> (i * kPoints + j) & 1) != 0 ? at : kZeros.data(),
                            taken - c);
        };
        inside&& c + F::kLanes <= taken ? InputTile(read, to, t.position_stride)
                                        : InputTile(read_part, to, t.position_stride);
      }
    });
  }

  static void Output(const WinogradTiles& tiles, const float* products, int64_t columns,
                     const OutputMap& out_map, const RegisterEpilogue& shared_epilogue, float* y) {
    const WinogradTiles t = tiles;
    const RegisterEpilogue epilogue = shared_epilogue;
    const auto [h, w, channels] = out_map;
    const int64_t step = w.stride * channels;
    ForEachTile(t, [&](int64_t index, int64_t image, int64_t top, int64_t left) OARLOCK_INLINE {
      const bool across = w.Has(w.At(left)) && w.Has(w.At(left + kSide - 1));
      const int64_t corner = ((image * h.size + h.At(top)) * w.size + w.At(left)) * channels;
      for (int64_t c = 0; c < columns; c += F::kLanes) {
        const float* from = products + index * t.tile_stride + c;
        std::array<std::array<Floats, kSide>, kPoints> halves;
        Unrolled<kPoints>([&](int j) OARLOCK_INLINE {
          Points m;
          Unrolled<kPoints>([&](int i) OARLOCK_INLINE {
            m[i] = hn::Load(F::d, from);
            from = Opaque(from + t.position_stride);
          });
          halves[j] = Form::Output(m);
        });
        const Floats bias = Bias(epilogue, c, columns - c);
        Unrolled<kSide>([&](int i) OARLOCK_INLINE {
          if (!h.Has(h.At(top + i))) return;
          Points m;
          Unrolled<kPoints>([&](int j) OARLOCK_INLINE { m[j] = halves[j][i]; });
          std::array<Floats, kSide> row = Form::Output(m);
          Unrolled<kSide>([&](int j) OARLOCK_INLINE { row[j] = row[j] + bias; });
          const int64_t start = Opaque(corner + c) + i * h.stride * w.size * channels;
          const auto each_place = [&](const auto& body) OARLOCK_INLINE {
            int64_t offset = Opaque(start);
            Unrolled<kSide>([&](int j) OARLOCK_INLINE {
              body(j, std::exchange(offset, Opaque(offset + step)));
            });
          };
          for (const float* data : {static_cast<const float*>(y), epilogue.before}) {
            if (data != nullptr && c % kLineFloats == 0)
              each_place([&](int, int64_t offset)
                             OARLOCK_INLINE { Prefetch(data + offset + 2 * kSide * step); });
          }
          ApplyAndStore(epilogue, y, [&](const auto& body) OARLOCK_INLINE {
            each_place([&](int j, int64_t offset) OARLOCK_INLINE {
              if (across || w.Has(w.At(left + j))) body(row[j], Slot{offset, c, columns - c});
            });
          });
        });
      }
    });
  }

  static void Weights(const float* taps, int64_t count, float* transformed) {
    for (int64_t at = 0; at < count; at += F::kLanes) {
      const auto tap = [&](int i) OARLOCK_INLINE { return hn::LoadU(F::d, taps + i * count + at); };
      const auto transform = [&](const auto& g) OARLOCK_INLINE {
        if constexpr (kTaps == 2) {
          return Form::Weights(g(0), g(1));
        } else {
          return Form::Weights(g(0), g(1), g(2));
        }
      };
      std::array<Points, kTaps> rows;
      for (int i = 0; i < kTaps; ++i)
        rows[i] = transform([&](int j) OARLOCK_INLINE { return tap(kTaps * i + j); });
      for (int j = 0; j < kPoints; ++j) {
        const Points column = transform([&](int i) OARLOCK_INLINE { return rows[i][j]; });
        for (int i = 0; i < kPoints; ++i)
          hn::Store(column[i], F::d, transformed + (j * kPoints + i) * count + at);
      }
    }
  }

  static constexpr WinogradLoops kLoops = {Input, Output, Weights};
};

// Computes one column of positions for the in-register variant. The register tile is 24 sums: the
// column's 6 positions for each of 4 tiles, with 16 filters in each vector.
//
//   for each channel:
//     g[0 .. 2] = each row of 3 taps, evaluated as a polynomial at `point`
//     for each of the 6 positions:
//       weight = g, evaluated at the position's own point
//       sums[position, tile] += tiles[position, tile, channel] * weight, for the 4 tiles
//   scale the sums by the factors of the weight transform, and store them
//
// At the points 0 and infinity the polynomial is just its first or last tap, and `edge` is that
// tap's index. At the other points `edge` is -1.
template <int edge>
HWY_INLINE void MultiplyColumn(const float* tiles, const float* taps, int64_t channels,
                               double point, double factor, float* products, const char* ahead,
                               int64_t step) {
  using Four = FourOutputs;
  constexpr int64_t kLanes = F::kLanes;
  std::array<Floats, 24> sums;
  Unrolled<24>([&](int i) OARLOCK_INLINE { sums[i] = F::Set(0); });
  for (int64_t first = 0; first < channels; first += kLanes, tiles += 36 * 4 * kLanes) {
    const float* const end = tiles + std::min(kLanes, channels - first);
    for (const float* x = tiles; x != end; ++x, taps += 9 * kLanes, ahead += 2 * step) {
      Prefetch(ahead);
      Prefetch(ahead + step);
      std::array<Floats, 3> g;
      Unrolled<3>([&](int i) OARLOCK_INLINE {
        const auto tap = [&](int j)
                             OARLOCK_INLINE { return hn::Load(F::d, taps + (3 * i + j) * kLanes); };
        g[i] = edge >= 0 ? tap(edge) : Axpy(point, Axpy(point, tap(2), tap(1)), tap(0));
      });
      const auto add = [&](int position, Floats weight) OARLOCK_INLINE {
        Unrolled<4>([&](int tile) OARLOCK_INLINE {
          const int i = 4 * position + tile;
          sums[i] = hn::MulAdd(hn::Set(F::d, x[i * kLanes]), weight, sums[i]);
        });
      };
      add(0, g[0]);
      add(5, g[2]);
      Unrolled<2>([&](int i) OARLOCK_INLINE {
        const Floats at = F::Set(i == 0 ? Four::a : Four::b);
        const Floats even = Axpy(i == 0 ? Four::a * Four::a : Four::b * Four::b, g[2], g[0]);
        add(1 + 2 * i, hn::MulAdd(at, g[1], even));
        add(2 + 2 * i, hn::NegMulAdd(at, g[1], even));
      });
    }
  }
  Unrolled<24>([&](int i) OARLOCK_INLINE {
    hn::Store(sums[i] * F::Set(factor * Four::kFactors[i / 4]), F::d, products + i * kLanes);
  });
}

// Implements InRegisterProducts, one column of positions at a time.
template <class Four = FourOutputs>
void MultiplyInRegisters(const float* tiles, const float* taps, int64_t channels, float* products,
                         int64_t part, int64_t parts) {
  // A channel has 9 cache lines of taps, and the 6 columns issue 12 prefetches for each channel.
  const int64_t step = CeilDiv(9 * kAlignment, 12 * parts);
  const auto* ahead =
      reinterpret_cast<const char*>(taps + 9 * F::kLanes * channels) + part * 12 * channels * step;
  for (int j = 0; j < 6;
       ++j, tiles += 24 * F::kLanes, products += 24 * F::kLanes, ahead += 2 * channels * step) {
    const double point = (j < 3 ? Four::a : Four::b) * (j % 2 == 1 ? 1 : -1);
    if (j == 0) {
      MultiplyColumn<0>(tiles, taps, channels, point, Four::kFactors[j], products, ahead, step);
    } else if (j == 5) {
      MultiplyColumn<2>(tiles, taps, channels, point, Four::kFactors[j], products, ahead, step);
    } else {
      MultiplyColumn<-1>(tiles, taps, channels, point, Four::kFactors[j], products, ahead, step);
    }
  }
}

InRegisterProducts PickInRegister() {
  if constexpr (F::kLanes == 16) return MultiplyInRegisters<>;
  return nullptr;
}

WinogradAdjoints PickAdjoints() {
  if constexpr (kHasFma) return {Winograd<FourAdjoint>::Input, GatherTaps<>};
  return {};
}

WinogradLoops PickWinograd([[maybe_unused]] int64_t side) {
  if constexpr (kHasFma) {
    if (side == 3) return Winograd<ThreeOutputs>::kLoops;
    return side == 2 ? Winograd<TwoOutputs>::kLoops : Winograd<FourOutputs>::kLoops;
  }
  return {};
}

}  // namespace oarlock::internal::kernels::tuned::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::internal::kernels::tuned {

HWY_EXPORT(PickInRegister);
HWY_EXPORT(PickWinograd);
HWY_EXPORT(PickAdjoints);

WinogradAdjoints SimdWinogradAdjoints() { return HWY_DYNAMIC_DISPATCH(PickAdjoints)(); }
InRegisterProducts SimdInRegisterProducts() { return HWY_DYNAMIC_DISPATCH(PickInRegister)(); }

WinogradLoops SimdWinograd(int64_t side) { return HWY_DYNAMIC_DISPATCH(PickWinograd)(side); }

}  // namespace oarlock::internal::kernels::tuned
#endif
