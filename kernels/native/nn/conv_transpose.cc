// The kernel for transposed convolution (col2im). A matrix product turns each input pixel into a
// patch of outputs, and the patches are added into the result.

#include <algorithm>

#include "oarlock/kernels/common/window3d.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/math/gemm.h"
#include "oarlock/kernels/native/nn/products.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Adds one tap's products for the input pixels [pixel, pixel + count) to one channel of the output.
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

// The weights must lie as [filter within its group, tap, input channel of all groups].
template <class T>
void ConvolveTransposed(const Axes& axes, int64_t groups, const ProductTensors& t) {
  const auto& [d, h, w] = axes;
  const int64_t all_channels = t.weights.dims()[0];
  const int64_t channels = all_channels / groups;
  const int64_t filters = t.weights.dims()[1];
  const int64_t taps = d.kernel * h.kernel * w.kernel;
  const int64_t pixels = d.input * h.input * w.input;
  const int64_t out_pixels = d.output * h.output * w.output;
  // Patches overlap, so the threads split the filters and never the pixels.
  const int64_t band = std::clamp<int64_t>(kGemmTile / taps, 1, filters);
  const int64_t bands = CeilDiv(filters, band);
  const int64_t images = t.x.dims()[0] * groups;
  ParallelFor(
      images * bands, GrainFor(band * taps * pixels * channels / 8),
      [&](int64_t begin, int64_t end, int worker) {
        T* products = reinterpret_cast<T*>(t.scratch) + worker * kGemmTile * kGemmTile;
        for (int64_t task = begin; task < end; ++task) {
          const int64_t image = task / bands;
          const int64_t group = image % groups;
          const int64_t first = task % bands * band;
          const int64_t last = std::min(filters, first + band);
          T* y = t.y.mutable_raw<T>() + image * filters * out_pixels;
          for (int64_t filter = first; filter < last; ++filter) {
            std::fill_n(y + filter * out_pixels, out_pixels,
                        t.bias != nullptr ? t.bias->raw<T>()[group * filters + filter] : T{0});
          }
          for (int64_t pixel = 0; channels > 0 && pixel < pixels; pixel += kGemmTile) {
            const int64_t count = std::min(kGemmTile, pixels - pixel);
            for (int64_t row = first * taps; row < last * taps; row += kGemmTile) {
              const int64_t rows = std::min(kGemmTile, last * taps - row);
              std::fill_n(products, rows * count, T{0});
              GemmAdd(rows, count, channels,
                      t.weights.raw<T>() + row * all_channels + group * channels, all_channels,
                      t.x.raw<T>() + image * channels * pixels + pixel, pixels, products, count);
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

PlainProduct PlainProductOf(const ConvTranspose& op, DType dtype, const PrepareContext& p) {
  const Dims& w = p.input(1).dims;
  const Axes axes = To3d(WindowOf(op, p.input(0).dims, w));
  return {Layout::Ordered(w, Concatenate(Dims::Iota(w.size()).Slice(1, w.size()), {0})),
          p.threads() * kGemmTile * kGemmTile * SizeOf(dtype),
          [=, groups = op.groups](const ProductTensors& t) {
            FloatTypes::Dispatch(dtype, [&]<class T>() { ConvolveTransposed<T>(axes, groups, t); });
          }};
}

void RegisterConvTranspose(Registry& registry) {
  AddKernel<ConvTranspose>(registry, "col2im", FloatTypes::DTypes(), PrepareProduct<ConvTranspose>);
}

}  // namespace oarlock::internal::kernels::native
