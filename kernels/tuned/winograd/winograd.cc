// 3 x 3 convolution with a stride of 1, and transposed convolution with two taps for each output on
// each axis, in a quarter to a half of the products.

#include <algorithm>
#include <limits>

#include "oarlock/kernels/tuned/product.h"
#include "oarlock/kernels/tuned/winograd/costs.h"
#include "oarlock/kernels/tuned/winograd/guard.h"
#include "oarlock/kernels/tuned/winograd/tiles.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// From this many channels on, oneDNN's bf16 beats even the larger tiles.
constexpr int64_t kBf16Channels = 128;

// For a few tiles and many weights, which are kept as they are: transformed ones would be four
// times as many to fetch.
class LateWinograd {
 public:
  LateWinograd(const Image& image, int64_t batch, const Places& places)
      : image_(image),
        places_(places),
        tiles_(batch * TilesOf(image, 4)),
        strips_(9 * image.channels, places.channels, /*most_vectors=*/1) {}

  static double Cost(const Panels& panels, int64_t tiles) {
    // Weights that stay in cache cost nothing to fetch again.
    if (SimdLateProducts() == nullptr || 36 * panels.bytes() <= CacheBytes()) return kNever;
    // Four tiles take 144 products, and 60 steps to transform the taps.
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

  void Pack(const float* weights, std::byte* packed) const {
    strips_.Pack({weights, strips_.depth(), 1}, packed);
  }

  void Run(const std::vector<Part>& parts, const EpilogueRunner& finisher,
           ExecutionContext& c) const {
    const RegisterEpilogue tail = finisher.Bind(c);

    const int64_t groups = CeilDiv(tiles_, 4);
    const auto tiles = [&](int64_t group) {
      return WinogradTiles{image_, 4 * group, std::min<int64_t>(4, tiles_ - 4 * group),
                           16,     4 * 16,    kGroup / 16};
    };
    ParallelTasks(strips_.count(), [&](TaskQueue& queue, int worker) {
      float* products = c.scratch<float>() + worker * worker_floats();
      float* inputs = products + kGroup;
      if (tiles_ % 4 != 0) std::fill_n(inputs + (groups - 1) * group_floats(), group_floats(), 0.F);
      for (int64_t group = 0; group < groups; ++group)
        TransformTiles(loops_, tiles(group), parts, c, inputs + group * group_floats());
      for (int64_t strip = 0; queue.Next(strip);) {
        const int64_t column = strips_.Begin(strip);
        for (int64_t group = 0; group < groups; ++group) {
          multiply_(inputs + group * group_floats(),
                    c.input(1).raw<float>() + strips_.Offset(strip), image_.channels, products,
                    group, groups);
          loops_.output(tiles(group), products, strips_.Columns(strip), places_,
                        tail.At(column, column), c.output(0).mutable_raw<float>() + column);
        }
        FinishTiles({image_, 0, tiles_}, places_, 4, column, strips_.Columns(strip), finisher, c);
      }
    });
  }

 private:
  // Four tiles, for one vector of channels.
  static constexpr int64_t kGroup = 36 * 4 * 16;
  int64_t group_floats() const { return CeilDiv(image_.channels, 16) * kGroup; }

  Image image_;
  Places places_;
  int64_t tiles_;
  Panels strips_;
  WinogradLoops loops_ = SimdWinograd(4);
  LateProducts multiply_ = SimdLateProducts();
};

template <class Form>
Prepared PrepareFor(const Form& form, const std::vector<Part>& parts, const EpilogueSpec& ending,
                    PrepareContext& p) {
  Prepared prepared(p);
  const EpilogueRunner finisher(ending, Layout::ChannelsLast(p.output(0).dims), 1,
                                /*overwrite=*/true, p, prepared);
  prepared.Want(0, Layout::ChannelsLast(p.input(0).dims))
      .Pack(1, form.format(), form.packed_bytes(),
            [=](const Tensor& weights, std::byte* packed) {
              form.Pack(weights.raw<float>(), packed);
            })
      .Scratch(form.worker_floats() * sizeof(float) * p.threads())
      .Implementation(StrCat(SimdName(), ":", form.format()))
      .Run([=](ExecutionContext& c) { form.Run(parts, finisher, c); });
  return GuardWinograd(prepared,
                       {form.image(), p.input(0).dims[0], form.groups(), form.side() - 1, parts},
                       form.groups(), form.transposed(), p);
}

Prepared PrepareWinogradConv(const Conv& op, const EpilogueSpec& ending, PrepareContext& p,
                             const PrologueSpec& opening) {
  const Dims& x = p.input(0).dims;
  const Dims& w = p.input(1).dims;
  const Dims& y = p.output(0).dims;
  const Window window = WindowOf(op, x, w);

  if (!SuitsWinograd(window)) return Decline(kNotThreeByThree);
  const auto ragged = [](const Part& part) { return part.channels != WholeVectors(part.channels); };
  if (!opening.pre_ops.empty() ||
      std::any_of(opening.parts.begin(), opening.parts.end() - 1, ragged))
    return Decline("it reads its data in place, in whole vectors");
  if (op.groups > 1 && (w[1] < 2 || x[1] != y[1] || x[1] % BundleOf(w[1]) != 0))
    return Decline("its groups do not fill whole vectors, or change their width");
  if (const std::string why = WinogradRefusal(p, NumElements(y), 9 * w[1]); !why.empty())
    return Decline(why);
  const Image image = *ImageOf(window, x[1]);
  const Places places{{y[2]}, {y[3]}, y[1]};

  const Tiles two(image, x[0], op.groups, 2, places, p.threads());
  const Tiles four(image, x[0], op.groups, 4, places, p.threads());
  const Panels& panels = four.panels();
  const double late = op.groups > 1 ? kNever : LateWinograd::Cost(panels, x[0] * TilesOf(image, 4));
  const double least = std::min({two.cost(), four.cost(), late});
  if (ProductCost(panels, 9.0 * x[0] * TilesOf(image, 1), 9) <= least) return Decline(kNoGain);
  if ((four.cost() > least || w[1] >= kBf16Channels) && MayRoundToBf16(p, w[1]))
    return Decline(kBf16IsFaster);
  if (late == least) return PrepareFor(LateWinograd(image, x[0], places), opening.parts, ending, p);
  return PrepareFor(two.cost() == least ? two : four, opening.parts, ending, p);
}

// With a stride of 1, it is a convolution by the weights turned round, as a gradient needs.
Prepared PrepareTurned(const Window& window, const EpilogueSpec& ending, PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& y = p.output(0).dims;
  if (const std::string why = WinogradRefusal(p, NumElements(y), 9 * x[1]); !why.empty())
    return Decline(why);
  auto [unused, h, w] = To3d(window);
  for (WindowAxis* axis : {&h, &w}) axis->pad_begin = 2 - axis->pad_begin;
  const auto tiles = [&, image = Image{h, w, x[1]}](int64_t side) {
    return Tiles(image, x[0], /*groups=*/1, side, {{y[2]}, {y[3]}, y[1]}, p.threads(),
                 /*transposed=*/true);
  };
  const Tiles best = std::min(tiles(2), tiles(4),
                              [](const Tiles& a, const Tiles& b) { return a.cost() < b.cost(); });
  if (ProductCost(best.panels(), 9.0 * x[0] * x[2] * x[3], 9) <= best.cost())
    return Decline(kNoGain);
  return PrepareFor(best, EmptyPrologue(p).parts, ending, p);
}

// The outputs of one phase are a convolution with two taps on each axis.
Prepared PrepareWinogradTransposed(const ConvTranspose& op, const EpilogueSpec& ending,
                                   PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& y = p.output(0).dims;
  const Window window = WindowOf(op, x, p.input(1).dims);
  if (op.groups == 1 && SuitsWinograd(window)) return PrepareTurned(window, ending, p);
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
    return Places::Axis{a.output, a.stride, -(a.pad_begin % a.stride)};
  };
  const Tiles tiles({phase(h), phase(w), x[1]}, x[0], /*groups=*/1, 3, {place(h), place(w), y[1]},
                    p.threads(), /*transposed=*/true);
  if (ProductCost(Panels(x[1], columns), x[0] * h.input * w.input, 1) <= tiles.cost())
    return Decline(kNoGain);
  return PrepareFor(tiles, EmptyPrologue(p).parts, ending, p);
}

}  // namespace

void RegisterWinograd(Registry& registry) {
  AddTunedConv(registry, "winograd", PrepareWinogradConv);
}

void RegisterWinogradTransposed(Registry& registry) {
  AddTuned<ConvTranspose>(registry, "winograd", PrepareWinogradTransposed);
}

}  // namespace oarlock::internal::kernels::tuned
