// Transposed convolution as one product, of every pixel with every tap, and a sum of what overlaps.
// The taps fill the vectors however few the output channels are, so a convolution with few filters
// goes this way too, with its taps reversed.

#include <algorithm>
#include <array>
#include <vector>

#include "oarlock/kernels/tuned/gemm/epilogue.h"
#include "oarlock/kernels/tuned/gemm/gemm.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// The sums, for a result with its channels last.
class Sums {
 public:
  Sums(const WindowAxis& w, int64_t channels, const Panels& panels)
      : w_(w), channels_(channels), pixel_stride_(panels.padded_columns()) {}

  int64_t first_run() const { return w_.pad_begin / w_.stride; }
  int64_t last_run() const { return CeilDiv(w_.pad_begin + w_.output, w_.stride); }
  int64_t pixel_stride() const { return pixel_stride_; }

  // The start of the scratch holds a bias and slopes for a run.
  int64_t scratch_floats() const { return AlignUp(2 * w_.stride * channels_); }
  RegisterEpilogue Bind(const EpilogueRunner& finisher, ExecutionContext& c) const {
    RegisterEpilogue tail = finisher.Bind(c);
    auto* to = c.scratch<float>();
    for (const float** values : {&tail.bias, &tail.slopes}) {
      const float* own = *values;
      if (own == nullptr) continue;
      *values = to;
      for (int64_t i = 0; i < w_.stride; ++i) to = std::copy_n(own, channels_, to);
    }
    return tail;
  }

  // The runs [begin, end) of an output row, which is counted through the batch.
  void Write(std::span<const float* const> rows, int64_t first_pixel, int64_t row, int64_t begin,
             int64_t end, const RegisterEpilogue& tail, const EpilogueRunner& finisher,
             ExecutionContext& c) const {
    const int64_t start = row * w_.output * channels_;
    loop_({w_, channels_, rows, first_pixel, pixel_stride_, begin, end,
           c.output(0).mutable_raw<float>() + start, tail.At(start, 0)});
    const int64_t first = std::max<int64_t>(0, w_.Source(begin, 0));
    finisher.Rest(c, start + first * channels_,
                  (std::min(w_.output, w_.Source(end, 0)) - first) * channels_);
  }

 private:
  WindowAxis w_;
  int64_t channels_;
  int64_t pixel_stride_;
  OverlapLoop loop_ = SimdOverlaps();
};

// With one spatial axis and weights that stay in cache, each thread goes its own way. A task
// multiplies again the few pixels that it shares with the one before.
class AlongLine {
 public:
  AlongLine(const Image& image, int64_t batch, const Panels& panels, int threads)
      : w_(image.h),
        batch_(batch),
        panels_(panels),
        sums_(w_, image.channels, panels),
        threads_(threads) {
    const int64_t runs = sums_.last_run() - sums_.first_run();
    const int64_t longest =
        std::max(8 * steps(), std::clamp<int64_t>(8192 / sums_.pixel_stride(), 48, 480));
    blocks_ = CeilDiv(runs, longest);
    worker_floats_ = (longest + steps()) * sums_.pixel_stride();
  }

  int64_t scratch_floats() const { return sums_.scratch_floats() + threads_ * worker_floats_; }

  void Run(const EpilogueRunner& finisher, ExecutionContext& c) const {
    const RegisterEpilogue tail = sums_.Bind(finisher, c);
    const int64_t runs = sums_.last_run() - sums_.first_run();
    ParallelTasks(batch_ * blocks_, [&](TaskQueue& queue, int worker) {
      float* const products = c.scratch<float>() + sums_.scratch_floats() + worker * worker_floats_;
      for (int64_t task = 0; queue.Next(task);) {
        const int64_t begin = sums_.first_run() + task % blocks_ * runs / blocks_;
        const int64_t end = sums_.first_run() + (task % blocks_ + 1) * runs / blocks_;
        const int64_t first = std::max<int64_t>(0, begin - steps() + 1);
        const int64_t count = std::min(end, w_.input) - first;
        const Rows x =
            Rows{c.input(0).raw<float>(), panels_.depth()}.From(task / blocks_ * w_.input + first);
        if (count > 0)
          panels_.Multiply(x, count, c.input(1).raw<float>(), products, sums_.pixel_stride());
        sums_.Write({&products, 1}, first, task / blocks_, begin, end, tail, finisher, c);
      }
    });
  }

 private:
  int64_t steps() const { return CeilDiv(w_.kernel, w_.stride); }

  WindowAxis w_;
  int64_t batch_;
  Panels panels_;
  Sums sums_;
  int threads_;
  int64_t blocks_;
  int64_t worker_floats_;
};

// Else the input goes by in stretches of rows, whose products wait in a ring until they are summed.
class DownRows {
 public:
  DownRows(const Image& image, int64_t batch, const Panels& panels, int threads)
      : image_(image),
        rows_(batch * image.h.input),
        depth_(panels.depth()),
        sums_(image.w, image.channels, panels),
        stretch_(Stretch(threads)),
        ring_rows_(std::min(rows_, 2 * stretch_)),
        gemm_(panels, {0}, stretch_ * image.w.input,
              depth_ + (panels.bytes() <= CacheBytes() / 2 ? sums_.pixel_stride() : 0), threads) {}

  int64_t scratch_floats() const { return sums_.scratch_floats() + ring_rows_ * row_floats(); }

  void Run(const EpilogueRunner& finisher, ExecutionContext& c) const {
    const RegisterEpilogue tail = sums_.Bind(finisher, c);
    float* ring = c.scratch<float>() + sums_.scratch_floats();
    const int64_t width = image_.w.input;
    for (int64_t begin = 0; begin < rows_; begin += stretch_) {
      const int64_t end = std::min(rows_, begin + stretch_);
      const Rows x = Rows{c.input(0).raw<float>(), depth_}.From(begin * width);
      gemm_.Run(
          [&](int64_t first, int64_t, int) { return x.From(first); }, c.input(1).raw<float>(),
          {ring + begin % ring_rows_ * row_floats(), (end - begin) * width, sums_.pixel_stride()},
          [](auto...) {});
      const int64_t done = RowsDoneBy(begin);
      ParallelFor(RowsDoneBy(end) - done, GrainFor(2 * image_.w.output * image_.channels),
                  [&](int64_t first, int64_t last) {
                    for (int64_t row = done + first; row < done + last; ++row)
                      Sum(ring, row, tail, finisher, c);
                  });
    }
  }

 private:
  int64_t row_floats() const { return image_.w.input * sums_.pixel_stride(); }

  int64_t Stretch(int threads) const {
    // Each stretch fetches the weights again, and large ones need many pixels to earn that.
    const int64_t cached = threads * CacheBytes() * 3 / 5 / (sums_.pixel_stride() * sizeof(float));
    const int64_t pixels = std::max(cached, std::min<int64_t>(128, depth_));
    const int64_t rows =
        std::max(CeilDiv(pixels, image_.w.input), CeilDiv(image_.h.kernel, image_.h.stride));
    return CeilDiv(rows_, std::max<int64_t>(1, rows_ / rows));
  }

  // The output rows that need no more than so many input rows. Both count through the batch.
  int64_t RowsDoneBy(int64_t rows) const {
    const WindowAxis& h = image_.h;
    return rows / h.input * h.output +
           std::clamp<int64_t>(h.Source(rows % h.input, 0), 0, h.output);
  }

  void Sum(const float* ring, int64_t row, const RegisterEpilogue& tail,
           const EpilogueRunner& finisher, ExecutionContext& c) const {
    const WindowAxis& h = image_.h;
    std::array<const float*, kMostOverlaps> rows;
    size_t count = 0;
    const int64_t place = row % h.output + h.pad_begin;
    for (int64_t source = place / h.stride, tap = place % h.stride; source >= 0 && tap < h.kernel;
         --source, tap += h.stride) {
      const int64_t slot = (row / h.output * h.input + source) % ring_rows_;
      if (source < h.input)
        rows[count++] = ring + slot * row_floats() + tap * image_.w.kernel * image_.channels;
    }
    sums_.Write({rows.data(), count}, 0, row, sums_.first_run(), sums_.last_run(), tail, finisher,
                c);
  }

  Image image_;
  int64_t rows_;
  int64_t depth_;
  Sums sums_;
  int64_t stretch_;
  int64_t ring_rows_;
  Gemm gemm_;
};

// `reversed` weights are a convolution's.
Prepared PrepareOverlapAdd(const Window& window, bool reversed, const EpilogueSpec& ending,
                           PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& y = p.output(0).dims;
  const int64_t taps = NumElements(window.kernel);
  const int64_t filters = y[1];

  if (const std::string why = ProductRefusal(p, NumElements(x), taps * filters); !why.empty())
    return Decline(why);
  const std::optional<Image> image = ImageOf(window, filters);
  if (!image) return Decline("it has three spatial axes");
  for (const WindowAxis& axis : {image->h, image->w}) {
    if (axis.dilation != 1 || axis.pad_begin < 0)
      return Decline("it has gaps between its taps, or before them");
    if (axis.stride > axis.kernel || axis.kernel > kMostOverlaps * axis.stride)
      return Decline("its taps leave holes, or too many overlap");
  }

  const Panels panels(x[1], taps * filters);

  const auto pack = [=](const Tensor& weights, std::byte* packed) {
    const int64_t channels = panels.depth();
    const Dims& strides = weights.layout().strides();
    ParallelFor(panels.count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        std::vector<int64_t> sources(panels.Columns(panel));
        for (int64_t i = 0, column = panels.Begin(panel); i < std::ssize(sources); ++i, ++column) {
          const int64_t tap = column / filters;
          sources[i] =
              column % filters * strides[reversed ? 0 : 1] + (reversed ? taps - 1 - tap : tap);
        }
        float* to = reinterpret_cast<float*>(packed) + panels.Offset(panel);
        for (int64_t channel = 0; channel < channels; ++channel) {
          const float* from = weights.raw<float>() + channel * strides[reversed ? 1 : 0];
          for (const int64_t source : sources) *to++ = from[source];
          to = std::fill_n(to, panels.Width(panel) - sources.size(), 0.F);
        }
      }
    });
  };
  Prepared prepared(p);
  const EpilogueRunner finisher(ending, Layout::ChannelsLast(y), 1, /*overwrite=*/true, p,
                                prepared);
  prepared.Want(0, Layout::ChannelsLast(x))
      .Pack(1, reversed ? "reversed tap panels" : "tap panels", panels.bytes(), pack)
      .Implementation(SimdName());
  // A convolution's padding is left out, though its zeros times an infinite weight make a NaN.
  if (reversed) prepared.OnlyFor(1, ValueRange());
  const int64_t room =
      4 * (NumElements(x) + NumElements(y)) + panels.size() + (p.threads() + 4) * CacheBytes();
  const auto with = [&](const auto& way) -> Prepared {
    if (way.scratch_floats() > room)
      return Decline("the products would be far larger than the data");
    return prepared.Scratch(way.scratch_floats() * sizeof(float)).Run([=](ExecutionContext& c) {
      way.Run(finisher, c);
    });
  };

  if (IsLine(*image) && panels.bytes() <= CacheBytes() * 3 / 5)
    return with(AlongLine(*image, x[0], panels, p.threads()));
  return with(DownRows(*image, x[0], panels, p.threads()));
}

Prepared PrepareTransposed(const ConvTranspose& op, const EpilogueSpec& ending, PrepareContext& p) {
  if (op.groups != 1) return Decline("it has groups");
  return PrepareOverlapAdd(WindowOf(op, p.input(0).dims, p.input(1).dims), false, ending, p);
}

Prepared PrepareNarrowConv(const Conv& op, const EpilogueSpec& ending, PrepareContext& p) {
  const Dims& w = p.input(1).dims;
  Window window = WindowOf(op, p.input(0).dims, w);
  const int64_t lanes = SimdMultiplier().lanes;
  if (op.groups != 1 || !AllOnes(window.strides) || NumElements(window.kernel) == 1 ||
      2 * w[0] > lanes || w[1] < lanes) {
    return Decline("it does not take many channels to a few, through a window with a stride of 1");
  }
  for (int i = 0; i < window.rank(); ++i)
    window.pads_begin[i] = window.kernel[i] - 1 - window.pads_begin[i];
  return PrepareOverlapAdd(window, true, ending, p);
}

}  // namespace

void RegisterOverlapAdd(Registry& registry) {
  AddTuned<ConvTranspose>(registry, "overlap_add", PrepareTransposed);
  AddTuned<Conv>(registry, "overlap_add", PrepareNarrowConv);
}

}  // namespace oarlock::internal::kernels::tuned
