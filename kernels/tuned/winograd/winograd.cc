// The two-dimensional Winograd kernels, which need a quarter to a half of the multiplications of a
// plain convolution. This file picks the cheapest variant by the model in costs.h, and puts it
// under the guard of guard.h.
//
//   op                                           variant
//   3 x 3 convolution, stride 1                  F(2x2, 3x3), F(4x4, 3x3) or in-register
//   3 x 3 transposed convolution, stride 1       F(2x2, 3x3) or F(4x4, 3x3) with flipped weights
//   transposed convolution, kernel = 2 * stride  F(3x3, 2x2) for each phase of the output
//
// Every variant computes the following for each tile. tiles.h has the blocked loop nest and the
// packed format of all but the in-register variant, which is described below.
//
//   y[tile, filter] = output transform(sum over the channels of
//                       input transform(x[tile, channel]) * weight transform(w[filter, channel]))

#include <algorithm>
#include <functional>
#include <limits>

#include "oarlock/kernels/tuned/product.h"
#include "oarlock/kernels/tuned/winograd/costs.h"
#include "oarlock/kernels/tuned/winograd/guard.h"
#include "oarlock/kernels/tuned/winograd/tiles.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// This is the cost of a variant that cannot be used.
constexpr double kNever = std::numeric_limits<double>::infinity();
// With this many channels or more, a direct convolution in bf16 beats even F(4x4, 3x3) in f32.
constexpr int64_t kBf16Channels = 128;

// F(4x4, 3x3) for few tiles and many weights, where fetching the weights takes most of the time.
// Transformed weights would be four times as large, so they are packed untransformed and the
// microkernel transforms them in registers. It needs AVX-512.
//
//   on each thread:
//     transform all the input tiles, in groups of 4
//     for each strip of 16 filters that the thread takes:
//       for each group of tiles:
//         M[position, tile, filter] = sum over channels, transforming the taps on the way
//         y[group, strip] = register epilogue(output transform of M)
//       apply the remaining post-ops to the strip
//
// A strip is a panel of one vector. Each cell below holds one tap of 16 filters:
//
//    channel 0                     channel 1
//   +-------+-------+-----+-------+-------+-----
//   | tap 0 | tap 1 | ... | tap 8 | tap 0 | ...
//   +-------+-------+-----+-------+-------+-----
class InRegisterWinograd {
 public:
  InRegisterWinograd(const Image& image, int64_t batch, const OutputMap& out_map)
      : image_(image),
        out_map_(out_map),
        tiles_(batch * TilesOf(image, 4)),
        strips_(9 * image.channels, out_map.channels, /*max_vectors=*/1) {}

  static double Cost(const Panels& panels, int64_t tiles) {
    // If the transformed weights stay in the L2 cache, there is no fetching to save.
    if (SimdInRegisterProducts() == nullptr || 36 * panels.bytes() <= CacheBytes()) return kNever;
    // A group of four tiles takes 144 multiply-adds, and 60 more operations to transform the taps.
    return ProductCost(panels, 204.0 * CeilDiv(tiles, 4), 9) +
           TransformCost(36.0 * tiles, panels.depth(), panels.columns());
  }

  const Image& image() const { return image_; }
  static int64_t side() { return 4; }
  static int64_t groups() { return 1; }
  static bool transposed() { return false; }
  static std::string format() { return "F4late"; }
  int64_t packed_bytes() const { return strips_.bytes(); }
  int64_t worker_floats() const { return CeilDiv(tiles_, 4) * group_floats() + kGroup; }

  void Pack(const Tensor& weights, std::byte* packed) const {
    strips_.Pack({weights.raw<float>(), strips_.depth(), 1}, packed);
  }

  void Run(const std::vector<Part>& parts, const EpilogueRunner& runner,
           ExecutionContext& c) const {
    const RegisterEpilogue epilogue = runner.Bind(c);

    const int64_t groups = CeilDiv(tiles_, 4);
    const auto tiles = [&](int64_t group) {
      return WinogradTiles{image_, 4 * group, std::min<int64_t>(4, tiles_ - 4 * group),
                           16,     4 * 16,    kGroup / 16};
    };
    ParallelTasks(strips_.count(), [&](TaskQueue& queue, int worker) {
      float* products = c.scratch<float>() + worker * worker_floats();
      float* inputs = products + kGroup;
      // The microkernel always reads four tiles, so the last group is padded with zeros.
      if (tiles_ % 4 != 0) std::fill_n(inputs + (groups - 1) * group_floats(), group_floats(), 0.F);
      for (int64_t group = 0; group < groups; ++group)
        TransformTiles(loops_, tiles(group), parts, c, inputs + group * group_floats());
      for (int64_t strip = 0; queue.Next(strip);) {
        const int64_t column = strips_.Begin(strip);
        for (int64_t group = 0; group < groups; ++group) {
          multiply_(inputs + group * group_floats(),
                    c.input(kWeights).raw<float>() + strips_.Offset(strip), image_.channels,
                    products, group, groups);
          loops_.output(tiles(group), products, strips_.Columns(strip), out_map_,
                        epilogue.At(column, column), c.output(0).mutable_raw<float>() + column);
        }
        ApplyRestToTiles({image_, 0, tiles_}, out_map_, 4, column, strips_.Columns(strip), runner,
                         c);
      }
    });
  }

 private:
  // This is the size in floats of four transformed tiles for one vector of channels.
  static constexpr int64_t kGroup = 36 * 4 * 16;
  int64_t group_floats() const { return CeilDiv(image_.channels, 16) * kGroup; }

  Image image_;
  OutputMap out_map_;
  int64_t tiles_;
  Panels strips_;
  WinogradLoops loops_ = SimdWinograd(4);
  InRegisterProducts multiply_ = SimdInRegisterProducts();
};

// Builds the guarded kernel around a TiledWinograd or an InRegisterWinograd.
template <class Form>
Prepared PrepareFor(const Form& form, const std::vector<Part>& parts, const EpilogueSpec& spec,
                    PrepareContext& p) {
  Prepared prepared(p);
  const EpilogueRunner runner(spec, p, prepared);
  prepared.Want(kData, Layout::ChannelsLast(p.input(kData).dims))
      .Pack(kWeights, form.format(), form.packed_bytes(), std::bind_front(&Form::Pack, form))
      .Scratch(form.worker_floats() * sizeof(float) * p.threads())
      .Implementation(StrCat(SimdName(), ":", form.format()))
      .Run([=](ExecutionContext& c) { form.Run(parts, runner, c); });
  return GuardWinograd(
      prepared, {form.image(), p.input(kData).dims[0], form.groups(), form.side() - 1, parts},
      form.groups(), form.transposed(), p);
}

Prepared PrepareWinogradConv(const Conv& op, const EpilogueSpec& spec, PrepareContext& p,
                             const PrologueSpec& prologue) {
  const Dims& x = p.input(kData).dims;
  const Dims& w = p.input(kWeights).dims;
  const Dims& y = p.output(0).dims;
  const Window window = WindowOf(op, x, w);

  if (!SuitsWinograd(window)) return Decline(kNotThreeByThree);
  const auto ragged = [](const Part& part) { return part.channels != WholeVectors(part.channels); };
  if (!prologue.pre_ops.empty() ||
      std::any_of(prologue.parts.begin(), prologue.parts.end() - 1, ragged))
    return Decline("it reads its data in place, in whole vectors");
  if (op.groups > 1 && (w[1] < 2 || x[1] != y[1] || x[1] % BundleOf(w[1]) != 0))
    return Decline("its groups do not fill whole vectors, or change their width");
  if (const std::string why = WinogradRefusal(p, NumElements(y), 9 * w[1]); !why.empty())
    return Decline(why);
  const Image image = *ImageOf(window, x[1]);
  const OutputMap out_map{{y[2]}, {y[3]}, y[1]};

  const TiledWinograd two(image, x[0], op.groups, 2, out_map, p.threads());
  const TiledWinograd four(image, x[0], op.groups, 4, out_map, p.threads());
  const Panels& panels = four.panels();
  const double in_register =
      op.groups > 1 ? kNever : InRegisterWinograd::Cost(panels, x[0] * TilesOf(image, 4));
  const double least = std::min({two.cost(), four.cost(), in_register});
  if (ProductCost(panels, 9.0 * x[0] * TilesOf(image, 1), 9) <= least) return Decline(kNoGain);
  if ((four.cost() > least || w[1] >= kBf16Channels) && MayRoundToBf16(p, w[1]))
    return Decline(kBf16IsFaster);
  if (in_register == least)
    return PrepareFor(InRegisterWinograd(image, x[0], out_map), prologue.parts, spec, p);
  return PrepareFor(two.cost() == least ? two : four, prologue.parts, spec, p);
}

// With a stride of 1, a transposed convolution is a convolution with flipped weights. This is how
// the gradient of a 3 x 3 convolution's data is computed.
Prepared PrepareFlipped(const Window& window, const EpilogueSpec& spec, PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
  const Dims& y = p.output(0).dims;
  if (const std::string why = WinogradRefusal(p, NumElements(y), 9 * x[1]); !why.empty())
    return Decline(why);
  auto [unused, h, w] = To3d(window);
  for (WindowAxis* axis : {&h, &w}) axis->pad_begin = 2 - axis->pad_begin;
  const auto tiles = [&, image = Image{h, w, x[1]}](int64_t side) {
    return TiledWinograd(image, x[0], /*groups=*/1, side, {{y[2]}, {y[3]}, y[1]}, p.threads(),
                         /*transposed=*/true);
  };
  const TiledWinograd best = std::ranges::min(tiles(2), tiles(4), {}, &TiledWinograd::cost);
  if (ProductCost(best.panels(), 9.0 * x[0] * x[2] * x[3], 9) <= best.cost())
    return Decline(kNoGain);
  return PrepareFor(best, EmptyPrologue(p).parts, spec, p);
}

// If the kernel is twice the stride, the outputs of each phase are a convolution with two taps on
// each axis.
Prepared PrepareWinogradTransposed(const ConvTranspose& op, const EpilogueSpec& spec,
                                   PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
  const Dims& y = p.output(0).dims;
  const Window window = WindowOf(op, x, p.input(kWeights).dims);
  if (op.groups == 1 && SuitsWinograd(window)) return PrepareFlipped(window, spec, p);
  const auto [unused, h, w] = To3d(window);
  const auto fits = [](const WindowAxis& a) {
    return a.stride > 1 && a.kernel == 2 * a.stride && a.dilation == 1 && a.pad_begin >= 0;
  };
  if (op.groups != 1 || window.rank() != 2 || !fits(h) || !fits(w))
    return Decline(
        "it is not a dense 3 x 3 window with a stride of 1, nor of two axes, each twice its "
        "stride");
  const int64_t columns = h.kernel * w.kernel * y[1];
  if (const std::string why = WinogradRefusal(p, NumElements(x), columns); !why.empty())
    return Decline(why);
  const auto phase = [](const WindowAxis& a) {
    return WindowAxis{.input = a.input,
                      .output = CeilDiv(a.pad_begin % a.stride + a.output, a.stride),
                      .kernel = 2,
                      .pad_begin = 1 - a.pad_begin / a.stride};
  };
  const auto place = [](const WindowAxis& a) {
    return OutputMap::Axis{a.output, a.stride, -(a.pad_begin % a.stride)};
  };
  const TiledWinograd tiles({phase(h), phase(w), x[1]}, x[0], /*groups=*/1, 3,
                            {place(h), place(w), y[1]}, p.threads(), /*transposed=*/true);
  if (ProductCost(Panels(x[1], columns), x[0] * h.input * w.input, 1) <= tiles.cost())
    return Decline(kNoGain);
  return PrepareFor(tiles, EmptyPrologue(p).parts, spec, p);
}

}  // namespace

void RegisterWinograd(Registry& registry) {
  AddTunedConv(registry, "winograd", PrepareWinogradConv);
}

void RegisterWinogradTransposed(Registry& registry) {
  AddTuned<ConvTranspose>(registry, "winograd", PrepareWinogradTransposed);
}

}  // namespace oarlock::internal::kernels::tuned
