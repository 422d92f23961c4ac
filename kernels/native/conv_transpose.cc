// Each input pixel times the weights is a patch, and the patches are added into the output
// (col2im).
#include <algorithm>
#include <array>

#include "oarlock/kernels/native/gemm.h"
#include "oarlock/kernels/native/products.h"
#include "oarlock/kernels/native/register.h"
#include "oarlock/kernels/native/window3d.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

using Axes = std::array<WindowAxis, 3>;

// Adds what one tap makes of `count` input pixels from `pixel` on.
template <class T>
void Scatter(const Axes& axes, const T* products, int64_t tap, int64_t pixel, int64_t count,
             T* channel) {
  const auto& [d, h, w] = axes;
  for (int64_t line = pixel / w.input, x = pixel % w.input; count > 0; ++line, x = 0) {
    const int64_t run = std::min(count, w.input - x);
    const int64_t to_d = d.Source(line / h.input, tap / w.kernel / h.kernel);
    const int64_t to_h = h.Source(line % h.input, tap / w.kernel % h.kernel);
    if (to_d >= 0 && to_d < d.output && to_h >= 0 && to_h < h.output) {
      T* row = channel + (to_d * h.output + to_h) * w.output;
      const int64_t start = w.Source(x, tap % w.kernel);
      const auto [first, last] = StepsWithin(start, w.stride, run, w.output);
      for (int64_t i = first; i < last; ++i) row[start + i * w.stride] += products[i];
    }
    products += run;
    count -= run;
  }
}

// The weights lie as [filter, tap, input channel of any group].
template <class T>
void Spread(const Axes& axes, int64_t groups, ExecutionContext& c) {
  const auto& [d, h, w] = axes;
  const int64_t all_channels = c.input(1).dims()[0];
  const int64_t channels = all_channels / groups;
  const int64_t filters = c.input(1).dims()[1];
  const int64_t taps = d.kernel * h.kernel * w.kernel;
  const int64_t pixels = d.input * h.input * w.input;
  const int64_t out_pixels = d.output * h.output * w.output;
  // Patches overlap, so threads share out the filters and never the pixels.
  const int64_t band = std::clamp<int64_t>(kGemmTile / taps, 1, filters);
  const int64_t bands = CeilDiv(filters, band);
  const int64_t images = c.input(0).dims()[0] * groups;
  ParallelFor(images * bands, GrainFor(band * taps * pixels * channels / 8),
              [&](int64_t begin, int64_t end, int worker) {
                T* products = c.scratch<T>() + worker * kGemmTile * kGemmTile;
                for (int64_t task = begin; task < end; ++task) {
                  const int64_t image = task / bands;
                  const int64_t group = image % groups;
                  const int64_t first = task % bands * band;
                  const int64_t last = std::min(filters, first + band);
                  T* y = c.output(0).mutable_raw<T>() + image * filters * out_pixels;
                  for (int64_t filter = first; filter < last; ++filter) {
                    std::fill_n(
                        y + filter * out_pixels, out_pixels,
                        c.num_inputs() == 3 ? c.input(2).raw<T>()[group * filters + filter] : T{0});
                  }
                  for (int64_t pixel = 0; channels > 0 && pixel < pixels; pixel += kGemmTile) {
                    const int64_t count = std::min(kGemmTile, pixels - pixel);
                    for (int64_t row = first * taps; row < last * taps; row += kGemmTile) {
                      const int64_t rows = std::min(kGemmTile, last * taps - row);
                      std::fill_n(products, rows * count, T{0});
                      GemmAdd(rows, count, channels,
                              c.input(1).raw<T>() + row * all_channels + group * channels,
                              all_channels, c.input(0).raw<T>() + image * channels * pixels + pixel,
                              pixels, products, count);
                      for (int64_t i = 0; i < rows; ++i) {
                        Scatter(axes, products + i * count, (row + i) % taps, pixel, count,
                                y + (row + i) / taps * out_pixels);
                      }
                    }
                  }
                }
              });
}

}  // namespace

Prepared PrepareProduct(const ConvTranspose& op, PrepareContext& p) {
  const Dims& w = p.input(1).dims;
  const Axes axes = To3d(WindowOf(op, p.input(0).dims, w));
  const DType dtype = p.input(0).dtype;
  return Prepared(p)
      .Want(1, Layout::Ordered(w, Concatenate(Dims::Iota(w.size()).Slice(1, w.size()), {0})))
      .Scratch(p.threads() * kGemmTile * kGemmTile * SizeOf(dtype))
      .Run([=, groups = op.groups](ExecutionContext& c) {
        FloatTypes::Dispatch(dtype, [&]<class T>() { Spread<T>(axes, groups, c); });
      });
}

void RegisterConvTranspose(Registry& registry) {
  registry.AddKernel<ConvTranspose>(
      kNativeBackend, "col2im", FloatTypes::DTypes(),
      [](const ConvTranspose& op, PrepareContext& p) { return PrepareProduct(op, p); });
}

}  // namespace oarlock::internal::native
