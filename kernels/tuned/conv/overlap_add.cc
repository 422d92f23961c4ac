// The overlap-add kernel computes a transposed convolution in two steps. One matrix product
// multiplies every input pixel by every tap of every filter. Each output pixel then sums the
// products that land on it (simd_overlap_add.cc).
//
//   for each block of input pixels:
//     products[pixel, tap, filter] = sum over c of x[pixel, c] * w[c, tap, filter]
//     for each output pixel whose products are now all known:
//       y[output, filter] = epilogue(sum of products[pixel, tap, filter]
//                                    over all pixel * stride + tap - padding == output)
//
// The weights are packed as the panels (gemm/panels.h) of this matrix, where F counts the filters:
//
//                tap 0      tap 1
//             +----------+----------+-----+
//   channel 0 | 0 .. F-1 | 0 .. F-1 | ... |
//   channel 1 | 0 .. F-1 | 0 .. F-1 | ... |
//   ...       +----------+----------+-----+
//
// Taps and filters together make up the columns, so the vectors are full however few filters there
// are. That is why a convolution with very few filters also runs here, as a transposed convolution
// with its taps reversed.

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

// Runs the second step: it sums overlapping products into a channels-last result. Its output is
// counted in runs of `stride` pixels, as Overlaps in microkernels.h explains.
class OverlapAdder {
 public:
  OverlapAdder(const WindowAxis& w, int64_t channels, const Panels& panels)
      : w_(w), channels_(channels), pixel_stride_(panels.padded_columns()) {}

  int64_t first_run() const { return w_.pad_begin / w_.stride; }
  int64_t last_run() const { return CeilDiv(w_.pad_begin + w_.output, w_.stride); }
  int64_t pixel_stride() const { return pixel_stride_; }

  // Bind repeats the bias and the prelu slopes once for each pixel of a run, because that is how
  // the microkernel indexes them. It keeps the copies at the start of the scratch memory.
  int64_t scratch_floats() const { return AlignUp(2 * w_.stride * channels_); }
  RegisterEpilogue Bind(const EpilogueRunner& runner, ExecutionContext& c) const {
    RegisterEpilogue epilogue = runner.Bind(c);
    auto* to = c.scratch<float>();
    for (const float** values : {&epilogue.bias, &epilogue.slopes}) {
      const float* own = *values;
      if (own == nullptr) continue;
      *values = to;
      for (int64_t i = 0; i < w_.stride; ++i) to = std::copy_n(own, channels_, to);
    }
    return epilogue;
  }

  // Writes the runs [begin, end) of output row `row`, which is numbered through the whole batch.
  void Write(std::span<const float* const> rows, int64_t first_pixel, int64_t row, int64_t begin,
             int64_t end, const RegisterEpilogue& epilogue, const EpilogueRunner& runner,
             ExecutionContext& c) const {
    const int64_t start = row * w_.output * channels_;
    loop_({w_, channels_, rows, first_pixel, pixel_stride_, begin, end,
           c.output(0).mutable_raw<float>() + start, epilogue.At(start, 0)});
    const int64_t first = std::max<int64_t>(0, w_.Source(begin, 0));
    runner.ApplyRest(c, start + first * channels_,
                     (std::min(w_.output, w_.Source(end, 0)) - first) * channels_);
  }

 private:
  WindowAxis w_;
  int64_t channels_;
  int64_t pixel_stride_;
  OverlapLoop loop_ = SimdOverlaps();
};

// The schedule for one spatial axis and weights that stay in cache. Each task multiplies and sums a
// block of runs in its worker's own scratch memory, so threads never wait for each other. In
// exchange, a task recomputes the products of the few pixels that it shares with the block before.
class LineSchedule {
 public:
  LineSchedule(const Image& image, int64_t batch, const Panels& panels, int threads)
      : w_(image.h),
        batch_(batch),
        panels_(panels),
        adder_(w_, image.channels, panels),
        threads_(threads) {
    const int64_t runs = adder_.last_run() - adder_.first_run();
    // A block has about 8192 floats of products, within 48 to 480 runs. It is made longer if more
    // than an eighth of it would be recomputed.
    const int64_t longest =
        std::max(8 * steps(), std::clamp<int64_t>(8192 / adder_.pixel_stride(), 48, 480));
    blocks_ = CeilDiv(runs, longest);
    worker_floats_ = (longest + steps()) * adder_.pixel_stride();
  }

  int64_t scratch_floats() const { return adder_.scratch_floats() + threads_ * worker_floats_; }

  void Run(const EpilogueRunner& runner, ExecutionContext& c) const {
    const RegisterEpilogue epilogue = adder_.Bind(runner, c);
    const int64_t runs = adder_.last_run() - adder_.first_run();
    ParallelTasks(batch_ * blocks_, [&](TaskQueue& queue, int worker) {
      float* const products =
          c.scratch<float>() + adder_.scratch_floats() + worker * worker_floats_;
      for (int64_t task = 0; queue.Next(task);) {
        const int64_t begin = adder_.first_run() + task % blocks_ * runs / blocks_;
        const int64_t end = adder_.first_run() + (task % blocks_ + 1) * runs / blocks_;
        const int64_t first = std::max<int64_t>(0, begin - steps() + 1);
        const int64_t count = std::min(end, w_.input) - first;
        const Rows x = Rows{c.input(kData).raw<float>(), panels_.depth()}.From(
            task / blocks_ * w_.input + first);
        if (count > 0)
          panels_.Multiply(x, count, c.input(kWeights).raw<float>(), products,
                           adder_.pixel_stride());
        adder_.Write({&products, 1}, first, task / blocks_, begin, end, epilogue, runner, c);
      }
    });
  }

 private:
  // This many input pixels contribute to one run.
  int64_t steps() const { return CeilDiv(w_.kernel, w_.stride); }

  WindowAxis w_;
  int64_t batch_;
  Panels panels_;
  OverlapAdder adder_;
  int threads_;
  int64_t blocks_;
  int64_t worker_floats_;
};

// The schedule for all other problems. The input is taken in stretches of rows. All threads
// multiply a stretch into a ring buffer that holds two stretches, and then sum the output rows that
// it completes.
class RingSchedule {
 public:
  RingSchedule(const Image& image, int64_t batch, const Panels& panels, int threads)
      : image_(image),
        rows_(batch * image.h.input),
        depth_(panels.depth()),
        adder_(image.w, image.channels, panels),
        stretch_(Stretch(threads)),
        ring_rows_(std::min(rows_, 2 * stretch_)),
        gemm_(panels, {0}, stretch_ * image.w.input,
              depth_ + (panels.bytes() <= CacheBytes() / 2 ? adder_.pixel_stride() : 0), threads) {}

  int64_t scratch_floats() const { return adder_.scratch_floats() + ring_rows_ * row_floats(); }

  void Run(const EpilogueRunner& runner, ExecutionContext& c) const {
    const RegisterEpilogue epilogue = adder_.Bind(runner, c);
    float* ring = c.scratch<float>() + adder_.scratch_floats();
    const int64_t width = image_.w.input;
    for (int64_t begin = 0; begin < rows_; begin += stretch_) {
      const int64_t end = std::min(rows_, begin + stretch_);
      const Rows x = Rows{c.input(kData).raw<float>(), depth_}.From(begin * width);
      gemm_.Run(
          [&](int64_t first, int64_t, int) { return x.From(first); },
          c.input(kWeights).raw<float>(),
          {ring + begin % ring_rows_ * row_floats(), (end - begin) * width, adder_.pixel_stride()},
          [](auto...) {});
      const int64_t done = RowsDoneBy(begin);
      ParallelFor(RowsDoneBy(end) - done, GrainFor(2 * image_.w.output * image_.channels),
                  [&](int64_t first, int64_t last) {
                    for (int64_t row = done + first; row < done + last; ++row)
                      Sum(ring, row, epilogue, runner, c);
                  });
    }
  }

 private:
  int64_t row_floats() const { return image_.w.input * adder_.pixel_stride(); }

  // Chooses the number of input rows in a stretch. Their products should fit in the threads' L2
  // caches, and the ring must hold all the rows that meet in one output row.
  int64_t Stretch(int threads) const {
    // Each stretch reads all the weights again, so deep weights need many pixels to pay for that.
    const int64_t cached = threads * CacheBytes() * 3 / 5 / (adder_.pixel_stride() * sizeof(float));
    const int64_t pixels = std::max(cached, std::min<int64_t>(128, depth_));
    const int64_t rows =
        std::max(CeilDiv(pixels, image_.w.input), CeilDiv(image_.h.kernel, image_.h.stride));
    return CeilDiv(rows_, std::max<int64_t>(1, rows_ / rows));
  }

  // Returns how many output rows are complete once `rows` input rows have been multiplied. Both are
  // counted through the whole batch.
  int64_t RowsDoneBy(int64_t rows) const {
    const WindowAxis& h = image_.h;
    return rows / h.input * h.output +
           std::clamp<int64_t>(h.Source(rows % h.input, 0), 0, h.output);
  }

  // Finds the input rows in the ring that contribute to output row `row`, and sums them.
  void Sum(const float* ring, int64_t row, const RegisterEpilogue& epilogue,
           const EpilogueRunner& runner, ExecutionContext& c) const {
    const WindowAxis& h = image_.h;
    std::array<const float*, kMaxOverlaps> rows;
    size_t count = 0;
    const int64_t place = row % h.output + h.pad_begin;
    for (int64_t source = place / h.stride, tap = place % h.stride; source >= 0 && tap < h.kernel;
         --source, tap += h.stride) {
      const int64_t slot = (row / h.output * h.input + source) % ring_rows_;
      if (source < h.input)
        rows[count++] = ring + slot * row_floats() + tap * image_.w.kernel * image_.channels;
    }
    adder_.Write({rows.data(), count}, 0, row, adder_.first_run(), adder_.last_run(), epilogue,
                 runner, c);
  }

  Image image_;
  int64_t rows_;
  int64_t depth_;
  OverlapAdder adder_;
  int64_t stretch_;
  int64_t ring_rows_;
  Gemm gemm_;
};

// Asks for the weights as panels, with a row for each channel and a column for each tap and filter.
// If `reversed` is set, the weights are a convolution's: they lie as [filter, channel, tap] instead
// of [channel, filter, tap], and their taps are taken in reverse order.
void WantTapPanels(const Panels& panels, int64_t taps, bool reversed, Prepared& prepared) {
  const int64_t filters = panels.columns() / taps;
  const int64_t channel_stride = reversed ? taps : filters * taps;
  const int64_t filter_stride = reversed ? panels.depth() * taps : taps;
  // Returns where each of a panel's columns starts in the weights.
  const auto sources_of = [=](int64_t panel) {
    std::vector<int64_t> sources(panels.Columns(panel));
    for (int64_t i = 0, column = panels.Begin(panel); i < std::ssize(sources); ++i, ++column) {
      const int64_t tap = column / filters;
      sources[i] = column % filters * filter_stride + (reversed ? taps - 1 - tap : tap);
    }
    return sources;
  };
  const auto pack = [=](const Tensor& weights, std::byte* packed) {
    ParallelFor(panels.count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const std::vector<int64_t> sources = sources_of(panel);
        float* to = reinterpret_cast<float*>(packed) + panels.Offset(panel);
        for (int64_t channel = 0; channel < panels.depth(); ++channel) {
          const float* from = weights.raw<float>() + channel * channel_stride;
          for (const int64_t source : sources) *to++ = from[source];
          to = std::fill_n(to, panels.Width(panel) - sources.size(), 0.F);
        }
      }
    });
  };
  const UnpackFunction unpack = [=](const std::byte* packed, std::byte* weights) {
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const std::vector<int64_t> sources = sources_of(panel);
      for (int64_t channel = 0; channel < panels.depth(); ++channel) {
        const float* from = reinterpret_cast<const float*>(packed) + panels.Offset(panel) +
                            channel * panels.Width(panel);
        float* to = reinterpret_cast<float*>(weights) + channel * channel_stride;
        for (const int64_t source : sources) to[source] = *from++;
      }
    }
  };
  // A convolution's weights are few, and are tested for infinities, so their source stays.
  prepared.Pack(kWeights, reversed ? "reversed tap panels" : "tap panels", panels.bytes(), pack,
                reversed ? nullptr : unpack);
}

// `reversed` says that the weights are a convolution's.
Prepared PrepareOverlapAdd(const Window& window, bool reversed, const EpilogueSpec& spec,
                           PrepareContext& p) {
  const Dims& x = p.input(kData).dims;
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
    if (axis.stride > axis.kernel || axis.kernel > kMaxOverlaps * axis.stride)
      return Decline("its taps leave holes, or too many overlap");
  }

  const Panels panels(x[1], taps * filters);
  Prepared prepared(p);
  const EpilogueRunner runner(spec, p, prepared);
  prepared.Want(kData, Layout::ChannelsLast(x)).Implementation(SimdName());
  WantTapPanels(panels, taps, reversed, prepared);
  // A convolution's padding is never multiplied here. An infinite weight times those zeros must
  // give a NaN, so only finite weights are accepted.
  if (reversed) prepared.OnlyFor(kWeights, ValueRange());
  // This is the limit on the scratch memory, in floats.
  const int64_t room =
      4 * (NumElements(x) + NumElements(y)) + panels.size() + (p.threads() + 4) * CacheBytes();
  const auto with = [&](const auto& schedule) -> Prepared {
    if (schedule.scratch_floats() > room)
      return Decline("the products would be far larger than the data");
    return prepared.Scratch(schedule.scratch_floats() * sizeof(float))
        .Run([=](ExecutionContext& c) { schedule.Run(runner, c); });
  };

  if (IsLine(*image) && panels.bytes() <= CacheBytes() * 3 / 5)
    return with(LineSchedule(*image, x[0], panels, p.threads()));
  return with(RingSchedule(*image, x[0], panels, p.threads()));
}

Prepared PrepareTransposed(const ConvTranspose& op, const EpilogueSpec& spec, PrepareContext& p) {
  if (op.groups != 1) return Decline("it has groups");
  return PrepareOverlapAdd(WindowOf(op, p.input(kData).dims, p.input(kWeights).dims), false, spec,
                           p);
}

// Takes a convolution whose filters fill at most half a vector, as the equivalent transposed one.
Prepared PrepareNarrowConv(const Conv& op, const EpilogueSpec& spec, PrepareContext& p) {
  const Dims& w = p.input(kWeights).dims;
  Window window = WindowOf(op, p.input(kData).dims, w);
  const int64_t lanes = SimdGemm().lanes;
  if (op.groups != 1 || !AllOnes(window.strides) || NumElements(window.kernel) == 1 ||
      2 * w[0] > lanes || w[1] < lanes) {
    return Decline("it does not take many channels to a few, through a window with a stride of 1");
  }
  for (int i = 0; i < window.rank(); ++i)
    window.pads_begin[i] = window.kernel[i] - 1 - window.pads_begin[i];
  return PrepareOverlapAdd(window, true, spec, p);
}

}  // namespace

void RegisterOverlapAdd(Registry& registry) {
  AddTuned<ConvTranspose>(registry, "overlap_add", PrepareTransposed);
  AddTuned<Conv>(registry, "overlap_add", PrepareNarrowConv);
}

}  // namespace oarlock::internal::kernels::tuned
