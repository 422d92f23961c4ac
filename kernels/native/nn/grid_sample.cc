// The kernel for grid sampling. It works out the pixels and weights of a few points at a time, and
// then applies them to every channel.

#include <algorithm>
#include <array>
#include <cmath>

#include "oarlock/framework/ops/nn/grid_sample.h"
#include "oarlock/kernels/common/sums.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// The pixels that one point reads, and their weights. Those in a padding of zeros are left out.
template <class T, int kMost>
struct Stencil {
  int count = 0;
  std::array<int64_t, kMost> pixels;
  std::array<T, kMost> weights;

  void Add(int64_t pixel, T weight) {
    pixels[count] = pixel;
    weights[count++] = weight;
  }
};

// Returns the pixel that the padding puts at `index`, or -1 for a zero.
int64_t PaddedPixel(const GridSample& op, int64_t index, int64_t size) {
  if (index >= 0 && index < size) return index;
  if (op.padding == GridPadding::kZeros || size == 0) return -1;
  if (op.padding == GridPadding::kBorder || size == 1)
    return std::clamp<int64_t>(index, 0, size - 1);
  // The mirror stands at the centre of the last pixel, or else at its edge, and then repeats it.
  const int64_t repeated = op.align_corners ? 0 : 1;
  const int64_t period = 2 * (size - 1 + repeated);
  const int64_t place = (index % period + period) % period;
  return place < size ? place : period - repeated - place;
}

// This is Keys' cubic convolution kernel, with the coefficient that PyTorch and ONNX use.
template <class T>
T CubicTapWeight(T distance) {
  constexpr T kA = -0.75;
  if (distance <= 1) return ((kA + 2) * distance - (kA + 3)) * distance * distance + 1;
  return ((kA * distance - 5 * kA) * distance + 8 * kA) * distance - 4 * kA;
}

template <class T>
Stencil<T, 4> AxisStencil(const GridSample& op, T coordinate, int64_t size) {
  const auto length = static_cast<T>(size);
  if (!op.in_pixels)
    coordinate = op.align_corners ? (coordinate + 1) / 2 * (length - 1)
                                  : ((coordinate + 1) * length - 1) / 2;
  // A NaN counts as far before the image.
  constexpr T kFar = 0x1p52;
  coordinate = coordinate > -kFar ? std::min(coordinate, kFar) : -kFar;
  Stencil<T, 4> stencil;
  const auto add = [&](int64_t index, T weight) {
    if (const int64_t pixel = PaddedPixel(op, index, size); pixel >= 0) stencil.Add(pixel, weight);
  };
  auto below = static_cast<int64_t>(coordinate);
  if (static_cast<T>(below) > coordinate) --below;
  const T fraction = coordinate - static_cast<T>(below);
  if (op.mode == ResizeMode::kNearest) {
    add(std::llrint(coordinate), 1);
  } else if (op.mode == ResizeMode::kLinear) {
    add(below, 1 - fraction);
    add(below + 1, fraction);
  } else {
    for (int tap = -1; tap <= 2; ++tap)
      add(below + tap, CubicTapWeight(std::abs(static_cast<T>(tap) - fraction)));
  }
  return stencil;
}

template <class T>
using PointStencil = Stencil<T, 4 * 4 * 4>;

template <class T>
void FindStencil(const GridSample& op, const Dims& image, const T* point,
                 PointStencil<T>& stencil) {
  std::array<Stencil<T, 4>, 3> axes;  // The first is the innermost.
  std::array<int64_t, 2> sizes = {1, 1};
  for (int i = 0; i < 3; ++i) {
    if (i >= image.size()) {
      axes[i].Add(0, 1);
      continue;
    }
    const int64_t size = image[image.size() - 1 - i];
    axes[i] = AxisStencil(op, point[i], size);
    if (i < 2) sizes[i] = size;
  }
  const auto& [w, h, d] = axes;
  stencil.count = 0;
  for (int i = 0; i < d.count; ++i) {
    for (int j = 0; j < h.count; ++j) {
      const int64_t row = (d.pixels[i] * sizes[1] + h.pixels[j]) * sizes[0];
      for (int k = 0; k < w.count; ++k)
        stencil.Add(row + w.pixels[k], d.weights[i] * h.weights[j] * w.weights[k]);
    }
  }
}

template <class T>
void SampleGrid(const GridSample& op, bool channels_last, ExecutionContext& c) {
  constexpr int64_t kPoints = 16;
  const Dims& dims = c.input(0).dims();
  const Dims image = dims.Slice(2, dims.size());
  const int64_t channels = dims[1];
  const int64_t pixels = NumElements(image);
  const int64_t points = c.output(0).size() / dims[0] / channels;
  const int64_t blocks = CeilDiv(points, kPoints);
  ParallelFor(dims[0] * blocks, GrainFor(kPoints * (32 + 4 * channels)),
              [&](int64_t begin, int64_t end) {
                std::array<PointStencil<T>, kPoints> stencils;
                for (int64_t block = begin; block < end; ++block) {
                  const int64_t sample = block / blocks;
                  const int64_t first = block % blocks * kPoints;
                  const int64_t count = std::min(kPoints, points - first);
                  const T* grid = c.input(1).raw<T>() + (sample * points + first) * image.size();
                  for (int64_t i = 0; i < count; ++i)
                    FindStencil(op, image, grid + i * image.size(), stencils[i]);

                  const T* x = c.input(0).raw<T>() + sample * channels * pixels;
                  T* y = c.output(0).mutable_raw<T>() + sample * channels * points;
                  for (int64_t i = 0; channels_last && i < count; ++i) {
                    const PointStencil<T>& s = stencils[i];
                    auto sums = Write(y + (first + i) * channels, channels);
                    sums.setZero();
                    for (int k = 0; k < s.count; ++k)
                      sums += s.weights[k] * Read(x + s.pixels[k] * channels, channels);
                  }
                  for (int64_t channel = 0; !channels_last && channel < channels; ++channel) {
                    for (int64_t i = 0; i < count; ++i) {
                      const PointStencil<T>& s = stencils[i];
                      T sum = 0;
                      for (int k = 0; k < s.count; ++k)
                        sum += s.weights[k] * x[channel * pixels + s.pixels[k]];
                      y[channel * points + first + i] = sum;
                    }
                  }
                }
              });
}

Prepared PrepareGridSample(const GridSample& op, PrepareContext& p) {
  // With this many channels, vectors of them repay a reorder.
  constexpr int64_t kLeastChannels = 8;
  const Dims& dims = p.input(0).dims;
  const bool channels_last = dims[1] >= kLeastChannels;
  Prepared prepared(p);
  if (channels_last)
    prepared.Want(0, Layout::ChannelsLast(dims)).Give(0, Layout::ChannelsLast(p.output(0).dims));
  return prepared.Run([=](ExecutionContext& c) {
    FloatTypes::Dispatch(c.input(0).dtype(),
                         [&]<class T>() { SampleGrid<T>(op, channels_last, c); });
  });
}

}  // namespace

void RegisterGridSample(Registry& registry) {
  AddKernel<GridSample>(registry, "grid_sample", FloatTypes::DTypes(), PrepareGridSample);
}

}  // namespace oarlock::internal::kernels::native
