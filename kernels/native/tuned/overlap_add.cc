// Transposed convolution as one product, of every pixel with every tap, and a sum of what overlaps.
// The taps fill the vectors however few the output channels are, so a convolution with few filters
// goes this way too, with its taps reversed.

#include <algorithm>
#include <vector>

#include "oarlock/kernels/native/tuned/finisher.h"
#include "oarlock/kernels/native/tuned/gemm.h"
#include "oarlock/kernels/native/tuned/tuned.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

// The input goes by in stretches of rows, whose products stay in cache until they are summed.
class OverlapAdd {
 public:
  OverlapAdd(const Image& image, int64_t batch, const Panels& panels, int threads)
      : image_(image),
        rows_(batch * image.h.input),
        depth_(panels.depth()),
        pixel_stride_(panels.padded_columns()),
        stretch_(Stretch(panels, threads)),
        ring_rows_(std::min(rows_, 2 * stretch_)),
        gemm_(panels, {0}, stretch_ * image.w.input, depth_ + (panels.bytes() <= CacheBytes() / 2 ? pixel_stride_ : 0), threads),
        loop_(SimdOverlaps()) {}

  // The ring, and then a bias and slopes for a run of pixels.
  int64_t ring_floats() const { return ring_rows_ * image_.w.input * pixel_stride_; }
  int64_t run() const { return image_.w.stride * image_.channels; }

  void Run(const Finisher& finisher, ExecutionContext& c) const {
    const int64_t width = image_.w.input;
    auto* ring = c.scratch<float>();
    Tail tail = finisher.Bind(c);
    tail.bias = Repeated(tail.bias, ring + ring_floats());
    tail.slopes = Repeated(tail.slopes, ring + ring_floats() + run());
    for (int64_t begin = 0; begin < rows_; begin += stretch_) {
      const int64_t end = std::min(rows_, begin + stretch_);
      const Rows x = Rows{c.input(0).raw<float>(), depth_}.From(begin * width);
      gemm_.Run([&](int64_t first, int64_t, int) { return x.From(first); }, c.input(1).raw<float>(),
                {ring + begin % ring_rows_ * width * pixel_stride_, (end - begin) * width, pixel_stride_},
                [](auto...) {});
      const int64_t done = RowsDoneBy(begin);
      ParallelFor(RowsDoneBy(end) - done, GrainFor(2 * image_.w.output * image_.channels),
                  [&](int64_t first, int64_t last) { Sum(done + first, done + last, tail, finisher, c); });
    }
  }

 private:
  int64_t Stretch(const Panels& panels, int threads) const {
    // Each stretch fetches the weights again, and large ones need many pixels to earn that.
    const int64_t cached = threads * CacheBytes() * KNOB("RING", 25) / 100 / (pixel_stride_ * sizeof(float));
    const int64_t pixels = std::max(cached, std::min<int64_t>(KNOB("PIX", 128), panels.depth()));
    const int64_t rows = std::max(CeilDiv(pixels, image_.w.input), CeilDiv(image_.h.kernel, image_.h.stride));
    return CeilDiv(rows_, std::max<int64_t>(1, rows_ / rows));
  }

  const float* Repeated(const float* values, float* to) const {
    if (values == nullptr) return nullptr;
    for (int64_t i = 0; i < image_.w.stride; ++i) std::copy_n(values, image_.channels, to + i * image_.channels);
    return to;
  }

  // The output rows that need no more than so many input rows. Both count through the batch.
  int64_t RowsDoneBy(int64_t rows) const {
    const WindowAxis& h = image_.h;
    return rows / h.input * h.output + std::clamp<int64_t>(h.Source(rows % h.input, 0), 0, h.output);
  }

  void Sum(int64_t begin, int64_t end, const Tail& tail, const Finisher& finisher,
           ExecutionContext& c) const {
    const WindowAxis& h = image_.h;
    const int64_t row_size = image_.w.output * image_.channels;
    for (int64_t rows = 0; begin < end; begin += rows) {
      const int64_t row = begin % h.output;
      const int64_t start = (begin - row) * row_size;
      rows = std::min(end - begin, h.output - row);
      loop_({image_, c.scratch<float>(), ring_rows_, begin / h.output * h.input, pixel_stride_,
             c.output(0).mutable_raw<float>() + start, row, row + rows, tail.At(start, 0)});
      finisher.Rest(c, begin * row_size, rows * row_size);
    }
  }

  Image image_;
  int64_t rows_;
  int64_t depth_;
  int64_t pixel_stride_;
  int64_t stretch_;
  int64_t ring_rows_;
  Gemm gemm_;
  OverlapLoop loop_;
};

// `reversed` weights are a convolution's.
Prepared Prepare(const Window& window, bool reversed, const std::vector<PostOp>& post_ops,
                 PrepareContext& p) {
  const Dims& x = p.input(0).dims;
  const Dims& y = p.output(0).dims;
  const int64_t taps = NumElements(window.kernel);
  const int64_t filters = y[1];
  
  if (const std::string why = ProductRefusal(p, NumElements(x), taps * filters); !why.empty()) return Decline(why);
  const std::optional<Image> image = ImageOf(window, filters);
  if (!image) return Decline("it has three spatial axes");
  for (const WindowAxis& axis : {image->h, image->w}) {
    if (axis.dilation != 1 || axis.pad_begin < 0) return Decline("it has gaps between its taps, or before them");
    if (axis.stride > axis.kernel || axis.kernel > kMostOverlaps * axis.stride)
      return Decline("its taps leave holes, or too many overlap");
  }

  const Panels panels(x[1], taps * filters);
  const OverlapAdd sums(*image, x[0], panels, p.threads());
  const auto pack = [=](const Tensor& weights, std::byte* packed) {
    const int64_t channels = panels.depth();
    const Dims& strides = weights.layout().strides();
    ParallelFor(panels.count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t panel = begin; panel < end; ++panel) {
        std::vector<int64_t> sources(panels.Columns(panel));
        for (int64_t i = 0, column = panels.Begin(panel); i < std::ssize(sources); ++i, ++column) {
          const int64_t tap = column / filters;
          sources[i] = column % filters * strides[reversed ? 0 : 1] + (reversed ? taps - 1 - tap : tap);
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
  const Finisher finisher(post_ops, Layout::ChannelsLast(y), 1, /*overwrite=*/true, p, prepared);
  return prepared.Want(0, Layout::ChannelsLast(x))
      .Pack(1, reversed ? "reversed tap panels" : "tap panels", panels.bytes(), pack)
      .Scratch((sums.ring_floats() + 2 * sums.run()) * sizeof(float))
      .Implementation(SimdName())
      .Run([=](ExecutionContext& c) { sums.Run(finisher, c); });
}

Prepared PrepareTransposed(const ConvTranspose& op, const std::vector<PostOp>& post_ops,
                           PrepareContext& p) {
  if (op.groups != 1) return Decline("it has groups");
  return Prepare(WindowOf(op, p.input(0).dims, p.input(1).dims), false, post_ops, p);
}

Prepared PrepareConv(const Conv& op, const std::vector<PostOp>& post_ops, PrepareContext& p) {
  const Dims& w = p.input(1).dims;
  Window window = WindowOf(op, p.input(0).dims, w);
  const int64_t lanes = SimdMultiplier().lanes;
  if (op.groups != 1 || NumElements(window.strides) != 1 || NumElements(window.kernel) == 1 ||
      2 * w[0] > lanes || w[1] < lanes) {
    return Decline("it does not take many channels to a few, through a window with a stride of 1");
  }
  for (int i = 0; i < window.rank(); ++i) window.pads_begin[i] = window.kernel[i] - 1 - window.pads_begin[i];
  return Prepare(window, true, post_ops, p);
}

}  // namespace

void RegisterOverlapAdd(Registry& registry) {
  AddTuned<ConvTranspose>(registry, "overlap_add", PrepareTransposed);
  AddTuned<Conv>(registry, "overlap_add", PrepareConv);
}

}  // namespace oarlock::internal::native
