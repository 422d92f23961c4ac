// The kernels for convolution and for the gradient of its weights. Both are matrix products over
// tiles of the unfolded input (im2col), and only one tile is unfolded at a time.

#include "oarlock/framework/ops/nn/conv.h"

#include <algorithm>

#include "oarlock/kernels/common/window3d.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/kernels/native/math/gemm.h"
#include "oarlock/kernels/native/nn/products.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Writes the values that one tap reads from one channel for the output pixels [pixel, pixel +
// count), with zeros for the padding.
template <class T>
void Unfold(const Axes& axes, const T* channel, int64_t tap, int64_t pixel, int64_t count, T* out) {
  const auto& [d, h, w] = axes;
  const int64_t tap_w = tap % w.kernel;
  const int64_t tap_h = tap / w.kernel % h.kernel;
  const int64_t tap_d = tap / w.kernel / h.kernel;
  std::fill_n(out, count, T{0});
  for (int64_t line = pixel / w.output, x = pixel % w.output; count > 0; ++line, x = 0) {
    const int64_t run = std::min(count, w.output - x);
    const int64_t from_d = d.Source(line / h.output, tap_d);
    const int64_t from_h = h.Source(line % h.output, tap_h);
    if (from_d >= 0 && from_d < d.input && from_h >= 0 && from_h < h.input) {
      const T* row = channel + (from_d * h.input + from_h) * w.input;
      const int64_t start = w.Source(x, tap_w);
      const auto [first, last] = StepsWithin(start, w.stride, run, w.input);
      for (int64_t i = first; i < last; ++i) out[i] = row[start + i * w.stride];
    }
    out += run;
    count -= run;
  }
}

template <class T>
void Convolve(const Axes& axes, int64_t groups, const ProductTensors& t) {
  const auto& [d, h, w] = axes;
  const Dims& weight_dims = t.weights.dims();
  const int64_t filters = weight_dims[0] / groups;
  const int64_t channels = weight_dims[1];
  const int64_t taps = d.kernel * h.kernel * w.kernel;
  const int64_t depth = channels * taps;
  const int64_t in_pixels = d.input * h.input * w.input;
  const int64_t pixels = d.output * h.output * w.output;
  const int64_t images = t.x.dims()[0] * groups;
  const int64_t across = CeilDiv(pixels, kGemmTile);
  // A small image has too few tiles of pixels to keep the threads busy, so its filters are split
  // into bands too.
  const int64_t band = images * across < 8 ? kGemmTile : filters;
  const int64_t bands = CeilDiv(filters, band);

  const int64_t cost = std::min(filters, band) * std::min(pixels, kGemmTile) * depth / 8;
  ParallelFor(images * across * bands, GrainFor(cost), [&](int64_t begin, int64_t end, int worker) {
    T* unfolded = reinterpret_cast<T*>(t.scratch) + worker * kGemmTile * kGemmTile;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t image = task / bands / across;
      const int64_t pixel = task / bands % across * kGemmTile;
      const int64_t first = task % bands * band;
      const int64_t count = std::min(kGemmTile, pixels - pixel);
      const int64_t rows = std::min(band, filters - first);
      const int64_t filter = image % groups * filters + first;
      const T* x = t.x.raw<T>() + image * channels * in_pixels;
      T* y = t.y.mutable_raw<T>() + (image * filters + first) * pixels + pixel;
      for (int64_t row = 0; row < rows; ++row) {
        std::fill_n(y + row * pixels, count,
                    t.bias != nullptr ? t.bias->raw<T>()[filter + row] : T{0});
      }
      for (int64_t k = 0; k < depth; k += kGemmTile) {
        const int64_t slab = std::min(kGemmTile, depth - k);
        for (int64_t i = 0; i < slab; ++i) {
          Unfold(axes, x + (k + i) / taps * in_pixels, (k + i) % taps, pixel, count,
                 unfolded + i * count);
        }
        GemmAdd(rows, count, slab, t.weights.raw<T>() + filter * depth + k, depth, unfolded, count,
                y, pixels);
      }
    }
  });
}

// Computes the weights' gradient, which is dy times the transpose of the unfolded input. Each task
// computes up to kGemmTile of its columns for one group.
template <class T>
void WeightsGradient(const Axes& axes, int64_t groups, ExecutionContext& c) {
  const auto& [d, h, w] = axes;
  const int64_t filters = c.output(0).dims()[0] / groups;
  const int64_t channels = c.output(0).dims()[1];
  const int64_t taps = d.kernel * h.kernel * w.kernel;
  const int64_t depth = channels * taps;
  const int64_t in_pixels = d.input * h.input * w.input;
  const int64_t pixels = d.output * h.output * w.output;
  const int64_t batch = c.input(0).dims()[0];
  const int64_t slabs = CeilDiv(depth, kGemmTile);
  const int64_t cost = filters * std::min(depth, kGemmTile) * batch * pixels / 8;
  ParallelFor(groups * slabs, GrainFor(cost), [&](int64_t begin, int64_t end, int worker) {
    T* unfolded = c.scratch<T>() + worker * (kGemmTile + 1) * kGemmTile;
    T* line = unfolded + kGemmTile * kGemmTile;
    for (int64_t task = begin; task < end; ++task) {
      const int64_t k = task % slabs * depth / slabs;
      const int64_t slab = (task % slabs + 1) * depth / slabs - k;
      T* dw = c.output(0).mutable_raw<T>() + task / slabs * filters * depth + k;
      for (int64_t row = 0; row < filters; ++row) std::fill_n(dw + row * depth, slab, T{0});
      for (int64_t image = task / slabs; image < batch * groups; image += groups) {
        const T* x = c.input(0).raw<T>() + image * channels * in_pixels;
        for (int64_t pixel = 0; pixel < pixels; pixel += kGemmTile) {
          const int64_t count = std::min(kGemmTile, pixels - pixel);
          for (int64_t i = 0; i < slab; ++i) {
            Unfold(axes, x + (k + i) / taps * in_pixels, (k + i) % taps, pixel, count, line);
            for (int64_t j = 0; j < count; ++j) unfolded[j * slab + i] = line[j];
          }
          GemmAdd(filters, slab, count, c.input(1).raw<T>() + image * filters * pixels + pixel,
                  pixels, unfolded, slab, dw, depth);
        }
      }
    }
  });
}

Prepared PrepareWeightsGrad(const ConvWeightsGrad& op, PrepareContext& p) {
  const Axes axes = To3d(WindowOf(op.forward, p.input(0).dims, p.output(0).dims));
  const DType dtype = p.input(0).dtype;
  return Prepared(p)
      .Scratch(p.threads() * (kGemmTile + 1) * kGemmTile * SizeOf(dtype))
      .Run([=, groups = op.forward.groups](ExecutionContext& c) {
        FloatTypes::Dispatch(dtype, [&]<class T>() { WeightsGradient<T>(axes, groups, c); });
      });
}

}  // namespace

PlainProduct PlainProductOf(const Conv& op, DType dtype, const PrepareContext& p) {
  const Axes axes = To3d(WindowOf(op, p.input(0).dims, p.input(1).dims));
  return {Layout::RowMajor(p.input(1).dims), p.threads() * kGemmTile * kGemmTile * SizeOf(dtype),
          [=, groups = op.groups](const ProductTensors& t) {
            FloatTypes::Dispatch(dtype, [&]<class T>() { Convolve<T>(axes, groups, t); });
          }};
}

void RegisterConv(Registry& registry) {
  AddKernel<ConvWeightsGrad>(registry, "im2col", FloatTypes::DTypes(), PrepareWeightsGrad);
  AddKernel<Conv>(registry, "im2col", FloatTypes::DTypes(), PrepareProduct<Conv>);
}

}  // namespace oarlock::internal::kernels::native
