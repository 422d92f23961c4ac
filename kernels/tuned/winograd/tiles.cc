// Implements the packing and the loop nest that tiles.h describes.

#include "oarlock/kernels/tuned/winograd/tiles.h"

#include <algorithm>
#include <vector>

#include "oarlock/kernels/tuned/winograd/costs.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

namespace {

// Returns panels that are as deep as one bundle, and narrow enough that none spans two bundles.
Panels BundlePanels(int64_t channels, int64_t groups) {
  const int64_t bundle = BundleOf(channels / groups);
  return {bundle, channels, std::gcd(bundle / SimdGemm().lanes, 2)};
}

}  // namespace

void TransformTiles(const WinogradLoops& loops, WinogradTiles tiles, const std::vector<Part>& parts,
                    const ExecutionContext& c, float* transformed) {
  for (const auto& [input, channels] : parts) {
    tiles.image.channels = channels;
    loops.input(tiles, c.input(input).raw<float>(), transformed);
    transformed += channels * tiles.channel_factor;
  }
}

void ApplyRestToTiles(const WinogradTiles& tiles, const OutputMap& out_map, int64_t side,
                      int64_t first, int64_t columns, const EpilogueRunner& runner,
                      ExecutionContext& c) {
  if (!runner.has_rest()) return;
  const auto& [h, w, channels] = out_map;
  const int64_t across = CeilDiv(tiles.image.w.output, side);
  const int64_t down = CeilDiv(tiles.image.h.output, side);
  for (int64_t tile = tiles.first, end = tile + tiles.count, run = 0; tile < end; tile += run) {
    run = std::min(end - tile, across - tile % across);
    const int64_t top = h.At(tile / across % down * side);
    const int64_t left = w.At(tile % across * side);
    const auto [i0, i1] = StepsWithin(top, h.stride, side, h.size);
    const auto [j0, j1] = StepsWithin(left, w.stride, run * side, w.size);
    for (int64_t i = i0; i < i1; ++i) {
      const int64_t pixel =
          (tile / across / down * h.size + top + i * h.stride) * w.size + left + j0 * w.stride;
      runner.ApplyRest(c, pixel * channels + first, columns, j1 - j0, w.stride * channels);
    }
  }
}

TiledWinograd::TiledWinograd(const Image& image, int64_t batch, int64_t groups, int64_t side,
                             const OutputMap& out_map, int threads, bool transposed)
    : image_(image),
      transposed_(transposed),
      groups_(groups),
      side_(side),
      positions_((side + image.h.kernel - 1) * (side + image.w.kernel - 1)),
      tiles_(batch * TilesOf(image, side)),
      out_map_(out_map),
      loops_(SimdWinograd(side)),
      in_width_(WholeVectors(image.channels)),
      phase_width_(WholeVectors(out_map.channels)),
      panels_(groups > 1 ? BundlePanels(image.channels, groups)
                         : Panels(image.channels,
                                  (out_map.h.stride * out_map.w.stride - 1) * phase_width_ +
                                      out_map.channels)),
      out_width_(panels_.widest()),
      schedule_(
          {tiles_, positions_ * (in_width_ + out_width_) * int64_t{sizeof(float)}, packed_bytes()},
          panels_, threads) {}

double TiledWinograd::cost() const {
  return ProductCost(panels_, positions_ * tiles_, positions_) +
         TransformCost(positions_ * tiles_, in_width_, panels_.columns());
}

template <class Body>
void TiledWinograd::ForEachPhase(int64_t first_panel, int64_t last_panel, const Body& body) const {
  const int64_t end = panels_.Begin(last_panel);
  for (int64_t column = panels_.Begin(first_panel); column < end;) {
    const int64_t phase = column / phase_width_;
    const int64_t channel = column % phase_width_;
    OutputMap out_map = out_map_;
    out_map.h.offset += phase / out_map.w.stride;
    out_map.w.offset += phase % out_map.w.stride;
    body(out_map, column, channel, std::min(end - column, out_map.channels - channel));
    column += phase_width_ - channel;
  }
}

void TiledWinograd::GatherGroups(const float* weights, int64_t panel, float* taps) const {
  const int64_t width = panels_.Width(panel);
  const int64_t group = image_.channels / groups_;
  std::fill_n(taps, 9 * panels_.depth() * width, 0.F);
  for (int64_t n = 0, filter = panels_.Begin(panel); n < width; ++n, ++filter) {
    const int64_t first = filter % panels_.depth() / group * group;
    for (int64_t i = 0; i < 9 * group; ++i)
      taps[(i % 9 * panels_.depth() + first + i / 9) * width + n] = weights[filter * 9 * group + i];
  }
}

// A phase has two taps on each axis. The later tap of the filter multiplies the earlier pixel.
void TiledWinograd::GatherTransposed(const float* weights, int64_t panel, float* taps) const {
  const int64_t width = panels_.Width(panel);
  const int64_t down = out_map_.h.stride;
  const int64_t across = out_map_.w.stride;
  const int64_t area = 4 * down * across;
  std::fill_n(taps, 4 * image_.channels * width, 0.F);
  ForEachPhase(
      panel, panel + 1, [&](const OutputMap& phase, int64_t column, int64_t first, int64_t count) {
        for (int64_t channel = 0; channel < image_.channels; ++channel) {
          for (int64_t tap = 0; tap < 4; ++tap) {
            const int64_t i = phase.h.offset - out_map_.h.offset + (1 - tap / 2) * down;
            const int64_t j = phase.w.offset - out_map_.w.offset + (1 - tap % 2) * across;
            const float* from =
                weights + (channel * out_map_.channels + first) * area + i * 2 * across + j;
            float* to =
                taps + (tap * image_.channels + channel) * width + column - panels_.Begin(panel);
            for (int64_t n = 0; n < count; ++n) to[n] = from[n * area];
          }
        }
      });
}

void TiledWinograd::Pack(const Tensor& source, std::byte* packed) const {
  const auto* weights = source.raw<float>();
  const int64_t area = image_.h.kernel * image_.w.kernel;
  const int64_t depth = area * panels_.depth();
  ParallelFor(panels_.count(), 1, [&](int64_t begin, int64_t end) {
    std::vector<float> plain(depth * out_width_);
    for (int64_t panel = begin; panel < end; ++panel) {
      if (out_map_.h.stride * out_map_.w.stride > 1) {
        GatherTransposed(weights, panel, plain.data());
      } else if (transposed_) {
        // Reverse the taps, and swap the roles of the channels and the filters.
        Panels(depth, panels_.columns())
            .Pack({weights + area - 1, area, area * panels_.columns(), area, -1}, panel,
                  plain.data());
      } else if (groups_ > 1) {
        GatherGroups(weights, panel, plain.data());
      } else {
        Panels(depth, panels_.columns()).Pack({weights, depth, area, area, 1}, panel, plain.data());
      }
      loops_.weights(plain.data(), panels_.depth() * panels_.Width(panel),
                     reinterpret_cast<float*>(packed) + positions_ * panels_.Offset(panel));
    }
  });
}

void TiledWinograd::Run(const std::vector<Part>& parts, const EpilogueRunner& runner,
                        ExecutionContext& c) const {
  const RegisterEpilogue epilogue = runner.Bind(c);
  schedule_.Run(tiles_, [&](const Schedule::Task& task) {
    float* inputs = c.scratch<float>() + task.worker * worker_floats();
    float* products = inputs + positions_ * Stride(in_width_);
    const auto tiles = [&](int64_t width) {
      return WinogradTiles{image_, task.begin, task.end - task.begin, width, Stride(width)};
    };
    const WinogradTiles in = tiles(in_width_);
    if (task.new_rows) TransformTiles(loops_, in, parts, c, inputs);
    for (int64_t panel = task.first_panel; panel < task.last_panel; ++panel) {
      const int64_t width = panels_.Width(panel);
      const WinogradTiles out = tiles(width);
      const int64_t depth = panels_.depth();
      GemmArgs product{
          .a = {inputs + (groups_ > 1 ? panels_.Begin(panel) / depth * depth : 0), in_width_},
          .rows = in.count,
          .taps = kOneTap,
          .depth = depth,
          .panel = c.input(kWeights).raw<float>() + positions_ * panels_.Offset(panel),
          .columns = width,
          .y = products,
          .y_stride = width};
      for (int64_t i = 0; i < positions_; ++i) {
        product.next = Ahead(product.panel, depth * width);
        panels_.simd().multiply(product);
        product.a.data += in.position_stride;
        product.panel += depth * width;
        product.y += out.position_stride;
      }
      ForEachPhase(panel, panel + 1,
                   [&](const OutputMap& out_map, int64_t column, int64_t first, int64_t count) {
                     loops_.output(out, products + column - panels_.Begin(panel), count, out_map,
                                   epilogue.At(first, first),
                                   c.output(0).mutable_raw<float>() + first);
                   });
    }
    ForEachPhase(task.first_panel, task.last_panel,
                 [&](const OutputMap& out_map, int64_t, int64_t first, int64_t count) {
                   ApplyRestToTiles(in, out_map, side_, first, count, runner, c);
                 });
  });
}

}  // namespace oarlock::internal::kernels::tuned
