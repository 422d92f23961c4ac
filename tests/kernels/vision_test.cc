// Tests the kernels that sample images, pool over boxes, choose among boxes, and undo windows.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "oarlock/framework/ops/nn/boxes.h"
#include "oarlock/framework/ops/nn/col2im.h"
#include "oarlock/framework/ops/nn/grid_sample.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/tests/harness/op_test.h"

namespace oarlock::test {
namespace {

using oarlock::internal::Col2Im;
using oarlock::internal::GridPadding;
using oarlock::internal::GridSample;
using oarlock::internal::MaxPoolIndices;
using oarlock::internal::NonMaxSuppression;
using oarlock::internal::RoiAlign;
using oarlock::internal::RoiMaxPool;

// Moves values to odd eighths, which every dtype holds, and none of which is a tie.
void ToEighths(Array& x) {
  for (double& value : x.values) value = std::floor(value * 4) / 4 + 0.125;
}

double InterpolationWeight(ResizeMode mode, double distance) {
  const double d = std::abs(distance);
  if (mode == ResizeMode::kNearest) return d < 0.5 ? 1 : 0;
  if (mode == ResizeMode::kLinear) return std::max(1 - d, 0.0);
  return d < 1   ? 1.25 * d * d * d - 2.25 * d * d + 1
         : d < 2 ? -0.75 * (d - 1) * (d - 2) * (d - 2)
                 : 0;
}

// Returns the total weight that a pixel has, with all its copies in the padding.
double PixelWeight(const GridSample& op, double coordinate, int64_t pixel, int64_t size) {
  const auto length = static_cast<double>(size);
  const double place = op.in_pixels       ? coordinate
                       : op.align_corners ? (coordinate + 1) * (length - 1) / 2
                                          : (coordinate + 1) * length / 2 - 0.5;
  const int64_t edge = op.align_corners ? 0 : 1;
  double weight = 0;
  for (int64_t copy = std::llround(place) - 3; copy <= std::llround(place) + 3; ++copy) {
    int64_t source =
        op.padding == GridPadding::kBorder ? std::clamp<int64_t>(copy, 0, size - 1) : copy;
    while (op.padding == GridPadding::kReflection && (source < 0 || source >= size))
      source = source < 0 ? -source - edge : 2 * (size - 1) - source + edge;
    if (source == pixel) weight += InterpolationWeight(op.mode, place - static_cast<double>(copy));
  }
  return weight;
}

OARLOCK_OP_TESTS(GridSample, test) {
  const auto add = [&](const GridSample& op, const Dims& x, const Dims& grid) {
    test(op)
        .Case({x, grid})
        .Adjust([](Arrays& in) { ToEighths(in[1]); })
        .Reference([op](const Arrays& in) {
          const Dims image = in[0].dims.Slice(2, in[0].dims.size());
          return Array::Generate(
              {in[0].dims[0], in[0].dims[1], in[1].dims[1]}, [&](const Dims& at) {
                double sum = 0;
                ForEachIndex(image, [&](const Dims& pixel) {
                  double term = in[0](oarlock::internal::Concatenate({at[0], at[1]}, pixel));
                  for (int i = 0; i < image.size(); ++i)
                    term *= PixelWeight(op, in[1]({at[0], at[2], image.size() - 1 - i}), pixel[i],
                                        image[i]);
                  sum += term;
                });
                return sum;
              });
        });
  };
  using enum GridPadding;
  using enum ResizeMode;
  add({kLinear, kZeros}, {2, 9, 3, 4}, {2, 19, 2});
  add({kLinear, kReflection, true}, {1, 2, 2, 3, 4}, {1, 7, 3});
  add({kNearest, kBorder}, {2, 2, 3, 5}, {2, 9, 2});
  add({kCubic, kReflection}, {1, 2, 4, 3}, {1, 9, 2});
  add({.mode = kCubic, .in_pixels = true}, {2, 8, 3}, {2, 5, 1});
}

// Gives boxes that reach past every side of the image, in either of two images.
OpTest& WithBoxes(OpTest& record) {
  return record.Case({{2, 9, 5, 6}, {4, 4}, {4}})
      .Range(1, -3, 14)
      .Range(2, 0, 1)
      .InputDType(2, DType::kI64)
      .Adjust([](Arrays& in) {
        ToEighths(in[1]);
        for (size_t i = 0; i < in[1].values.size(); ++i) {
          if (i % 4 < 2 && in[1].values[i] > in[1].values[i + 2])
            std::swap(in[1].values[i], in[1].values[i + 2]);
        }
      });
}

// Returns where the samples of a bin lie along an axis, whose coordinate in a box is `which`.
std::vector<double> SamplePlaces(const RoiAlign& op, const Array& boxes, int64_t box, int which,
                                 int64_t bin, int64_t bins) {
  const double length = (boxes({box, which + 2}) - boxes({box, which})) * op.scale;
  const double size = (op.half_pixel ? length : std::max(length, 1.0)) / static_cast<double>(bins);
  const double start =
      boxes({box, which}) * op.scale - (op.half_pixel ? 0.5 : 0) + static_cast<double>(bin) * size;
  std::vector<double> places(op.samples > 0 ? op.samples : static_cast<int64_t>(std::ceil(size)));
  for (size_t i = 0; i < places.size(); ++i)
    places[i] = start + size * (static_cast<double>(i) + 0.5) / static_cast<double>(places.size());
  return places;
}

double AlignedBin(const RoiAlign& op, const Arrays& in, const Dims& at) {
  const Dims image = in[0].dims.Slice(2, 4);
  std::vector<double> samples;
  for (const double y : SamplePlaces(op, in[1], at[0], 1, at[2], op.height)) {
    for (const double x : SamplePlaces(op, in[1], at[0], 0, at[3], op.width)) {
      std::vector<double> terms;
      ForEachIndex({2, 2}, [&](const Dims& corner) {
        Dims pixel = {std::llround(in[2]({at[0]})), at[1]};
        double weight = 1;
        for (const int i : {0, 1}) {
          const double place = i == 0 ? y : x;
          const auto size = static_cast<double>(image[i]);
          const double inside = std::clamp(place, 0.0, size - 1);
          const double index = std::floor(inside) + static_cast<double>(corner[i]);
          weight *= place < -1 || place > size ? 0 : 1 - std::abs(inside - index);
          pixel.push_back(std::llround(std::min(index, size - 1)));
        }
        terms.push_back(weight * in[0](pixel));
      });
      samples.push_back(op.max ? std::ranges::max(terms) : std::reduce(terms.begin(), terms.end()));
    }
  }
  if (samples.empty()) return 0;
  return op.max ? std::ranges::max(samples)
                : std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
}

OARLOCK_OP_TESTS(Rois, test) {
  for (const RoiAlign& op : {RoiAlign{2, 4, 0.5}, RoiAlign{1, 1, 4}, RoiAlign{2, 1, 0.5, 2, false},
                             RoiAlign{1, 2, 0.5, 2, true, true}}) {
    WithBoxes(test(op)).Reference([op](const Arrays& in) {
      return Array::Generate({4, 9, op.height, op.width},
                             [&](const Dims& at) { return AlignedBin(op, in, at); });
    });
  }
  WithBoxes(test(RoiMaxPool{2, 4, 0.5})).Reference([](const Arrays& in) {
    return Array::Generate({4, 9, 2, 4}, [&](const Dims& at) {
      // A pixel is in a bin if their spans overlap.
      const auto in_bin = [&](int64_t pixel, int which, int64_t bin, int64_t bins) {
        const int64_t start = std::llround(in[1]({at[0], which}) / 2);
        const int64_t length = std::llround(in[1]({at[0], which + 2}) / 2) - start + 1;
        return (pixel - start + 1) * bins > bin * length &&
               (pixel - start) * bins < (bin + 1) * length;
      };
      std::vector<double> covered;
      ForEachIndex({5, 6}, [&](const Dims& p) {
        if (in_bin(p[0], 1, at[2], 2) && in_bin(p[1], 0, at[3], 4))
          covered.push_back(in[0]({std::llround(in[2]({at[0]})), at[1], p[0], p[1]}));
      });
      return covered.empty() ? 0 : std::ranges::max(covered);
    });
  });
}

double OverlapRatio(const Array& boxes, int64_t image, int64_t a, int64_t b, bool centred) {
  double shared = 1;
  std::array<double, 2> areas = {1, 1};
  for (const int axis : {0, 1}) {
    std::array<double, 2> low;
    std::array<double, 2> high;
    for (const int i : {0, 1}) {
      const double first = boxes({image, i == 0 ? a : b, axis});
      const double second = boxes({image, i == 0 ? a : b, axis + 2});
      low[i] = centred ? first - second / 2 : std::min(first, second);
      high[i] = centred ? first + second / 2 : std::max(first, second);
      areas[i] *= high[i] - low[i];
    }
    shared *= std::max(std::ranges::min(high) - std::ranges::max(low), 0.0);
  }
  return shared / (areas[0] + areas[1] - shared);
}

OARLOCK_OP_TESTS(NonMaxSuppression, test) {
  for (const NonMaxSuppression& op :
       {NonMaxSuppression{50, 0.61}, NonMaxSuppression{5, 0.23, true, 1, true}}) {
    test(op)
        .Case({{2, 50, 4}, {2, 2, 50}})
        .Range(0, 0, 6)
        .Adjust([](Arrays& in) { std::ranges::for_each(in, ToEighths); })
        .Reference([op](const Arrays& in) {
          Array y = Array::Generate({2, 2, op.max_boxes}, [](const Dims&) { return -1; });
          ForEachIndex({2, 2}, [&](const Dims& at) {
            const auto score = [&](int64_t box) { return in[1]({at[0], at[1], box}); };
            std::vector<int64_t> left(50);
            std::iota(left.begin(), left.end(), 0);
            std::erase_if(left, [&](int64_t box) {
              return op.has_score_threshold && score(box) <= op.score_threshold;
            });
            for (int64_t i = 0; i < op.max_boxes && !left.empty(); ++i) {
              const int64_t best = std::ranges::max(left, {}, score);
              y({at[0], at[1], i}) = static_cast<double>(best);
              std::erase_if(left, [&](int64_t box) {
                return box == best ||
                       OverlapRatio(in[0], at[0], box, best, op.centred) > op.iou_threshold;
              });
            }
          });
          return y;
        });
  }
}

OARLOCK_OP_TESTS(Col2Im, test) {
  // The window has 3 by 4 positions.
  test(Col2Im{{5, 6}, {3, 2}, {2, 1}, {1, 0}, {1, 2}})
      .Case({{2, 12, 12}})
      .Reference([](const Arrays& in) {
        Array y = Array::Zeros({2, 2, 5, 6});
        ForEachIndex({2, 2, 3, 2, 3, 4}, [&](const Dims& i) {
          const int64_t row = 2 * i[4] + i[2] - 1;
          if (row >= 0 && row < 5)
            y({i[0], i[1], row, i[5] + 2 * i[3]}) +=
                in[0]({i[0], 6 * i[1] + 2 * i[2] + i[3], 4 * i[4] + i[5]});
        });
        return y;
      });
}

OARLOCK_OP_TESTS(MaxPoolIndices, test) {
  test(MaxPoolIndices{{.kernel = {3, 2}, .strides = {2, 1}, .pads = {1, 0}}})
      .Case({{2, 9, 5, 4}})
      .Reference([](const Arrays& in) {
        return Array::Generate({2, 9, 3, 3}, [&](const Dims& at) {
          std::vector<int64_t> window;
          for (int64_t i = 0; i < 20; ++i) {
            if (std::abs(i / 4 - 2 * at[2]) <= 1 && (i % 4 == at[3] || i % 4 == at[3] + 1))
              window.push_back(i);
          }
          return std::ranges::max(window, {},
                                  [&](int64_t i) { return in[0]({at[0], at[1], i / 4, i % 4}); });
        });
      });
}

}  // namespace

}  // namespace oarlock::test
