// Presents the windows of a convolution as the rows of a matrix product, without an im2col copy.

#ifndef OARLOCK_KERNELS_TUNED_CONV_WINDOWS_H_
#define OARLOCK_KERNELS_TUNED_CONV_WINDOWS_H_

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/kernels/tuned/product.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal::kernels::tuned {

// An input with fewer channels than this is accepted in any unblocked layout, because a reorder
// would cost more than gathering its channels.
inline constexpr int64_t kFewChannels = 5;

// Computes where each window starts and where its taps lie. The windows are read in place if the
// channels are innermost and no window meets the padding. Otherwise the image rows that a block
// needs are first copied, with their padding, to a channels-last buffer called the band.
class Windows {
 public:
  // If `has_prologue` is set, the input always goes through the band, by way of the copy function
  // that Locate is given.
  Windows(const Image& image, const TensorDesc& x, bool has_prologue)
      : image_(image), layout_(x.layout) {
    auto& [h, w, channels] = image_;
    const auto one_to_one = [](const WindowAxis& a) {
      return a.kernel == 1 && a.stride == 1 && a.output == a.input;
    };
    if (has_prologue && one_to_one(h) && one_to_one(w)) {
      // Treat the image of a 1 x 1 convolution as one column, so that a block may end at any pixel.
      h.input = h.output = h.input * std::exchange(w, {}).input;
    }
    if (has_prologue || layout_.blocked() ||
        (channels >= kFewChannels && layout_.strides()[1] != 1))
      layout_ = Layout::ChannelsLast(x.dims);
    const Dims& strides = layout_.strides();
    // The input's last axis may have become the image's height, here or in ImageOf.
    const bool one_column = x.rank() == 3 || x.dims[2] != h.input || x.dims[3] != w.input;
    in_ = {strides[0], one_column ? strides.back() : strides[2], strides.back(),
           channels > 1 ? strides[1] : 1};
    const auto reach = [](const WindowAxis& a) { return a.Source(a.output - 1, a.kernel - 1) + 1; };
    banded_ = has_prologue || in_.channel != 1 || h.pad_begin > 0 || w.pad_begin > 0 ||
              reach(h) > h.input || reach(w) > w.input;
    height_ = reach(h) + h.pad_begin;
    width_ = reach(w) + w.pad_begin;
    read_ = banded_ ? Strides{height_ * width_ * channels, width_ * channels, channels, 1} : in_;
  }

  const Layout& layout() const { return layout_; }
  // A block must be a multiple of this many pixels, because a band covers whole output rows.
  int64_t step() const { return banded_ ? image_.w.output : 1; }
  // Returns how many floats of input each further output pixel brings into the cache.
  int64_t row_floats() const {
    const auto& [h, w, channels] = image_;
    return channels * std::min(h.stride, h.kernel) * std::min(w.stride, w.kernel);
  }

  // Returns the offset of each tap from the start of a window. Taps that are adjacent in memory are
  // merged into one longer run, unless only some of the channels are to be read.
  std::vector<int64_t> Taps(bool reads_all_channels = true) const {
    const auto& [h, w, channels] = image_;
    const bool across =
        reads_all_channels && (w.kernel == 1 || w.dilation * read_.pixel == channels);
    const bool down = across && h.dilation * read_.row == w.kernel * channels;
    std::vector<int64_t> taps;
    for (int64_t i = 0; i < (down ? 1 : h.kernel); ++i) {
      for (int64_t j = 0; j < (across ? 1 : w.kernel); ++j)
        taps.push_back(i * h.dilation * read_.row + j * w.dilation * read_.pixel);
    }
    return taps;
  }

  // Returns the scratch memory of one worker for a block of `pixels`. It holds the offsets of the
  // windows, followed by the band.
  int64_t ScratchBytes(int64_t pixels) const {
    const WindowAxis& h = image_.h;
    const int64_t rows = pixels / image_.w.output;
    const int64_t images = CeilDiv(std::max<int64_t>(rows, 1) - 1, h.output) + 1;
    const int64_t band_rows = rows * h.stride + images * ((h.kernel - 1) * h.dilation + 1);
    return AlignUp(pixels * sizeof(int64_t)) +
           (banded_ ? AlignUp(band_rows * read_.row * sizeof(float)) : 0);
  }

  // A function that copies the input's elements [begin, end) to `to`.
  using Copy = FunctionRef<void(int64_t begin, int64_t end, float* to)>;

  // Returns the windows of the output pixels [begin, end), and fills the band if there is one.
  Rows Locate(const float* x, Copy copy, int64_t begin, int64_t end, std::byte* scratch) const {
    const auto& [h, w, channels] = image_;
    auto* offsets = reinterpret_cast<int64_t*>(scratch);
    int64_t image = begin / w.output / h.output;
    int64_t row = begin / w.output % h.output;
    int64_t origin = 0;
    // The input just past the end of the last window is what the next block should prefetch.
    const int64_t reached = (end - 1) / w.output;
    const float* beyond = x + reached / h.output * in_.image +
                          h.Source(reached % h.output, h.kernel - 1) * in_.row +
                          ((end - 1) % w.output + 1) * w.stride * in_.pixel;
    const std::span<const float> next(
        beyond, in_.channel == 1 ? (end - begin) * h.stride * w.stride * channels : 0);
    if (banded_) {
      auto* band = reinterpret_cast<float*>(scratch + AlignUp((end - begin) * sizeof(int64_t)));
      const int64_t first = image * height_ + row * h.stride;
      const int64_t last = end / w.output - 1;
      Fill(x, copy, first,
           last / h.output * height_ + h.Source(last % h.output, h.kernel - 1) + h.pad_begin + 1,
           band);
      origin = first * read_.row;
      x = band;
    }
    for (int64_t i = 0, pixel = begin % w.output; i < end - begin; pixel = 0) {
      const int64_t start = image * read_.image + row * h.stride * read_.row - origin;
      for (; pixel < w.output && i < end - begin; ++pixel)
        offsets[i++] = start + pixel * w.stride * read_.pixel;
      if (++row < h.output) continue;
      row = 0;
      ++image;
    }
    return {x, 0, offsets, next};
  }

 private:
  struct Strides {
    int64_t image;
    int64_t row;
    int64_t pixel;
    int64_t channel;
  };

  // Copies the rows [begin, end) of the padded image, numbered through the whole batch, to `band`.
  void Fill(const float* x, Copy copy, int64_t begin, int64_t end, float* band) const {
    const auto& [h, w, channels] = image_;
    const int64_t left = std::min(w.pad_begin, width_);
    const int64_t pixels = std::min(w.input, width_ - left);
    const bool dense = in_.channel == 1 && (w.input == 1 || in_.pixel == channels);
    // Rows with no padding between them are copied together.
    const bool joined = dense && pixels == width_ && in_.row == read_.row;
    for (int64_t rows = 1; begin < end; begin += rows, band += rows * read_.row) {
      const int64_t row = begin % height_ - h.pad_begin;
      const bool padding = row < 0 || row >= h.input;
      rows = joined && !padding ? std::min({end - begin, h.input - row, height_ - begin % height_})
                                : 1;
      if (padding) {
        std::fill_n(band, read_.row, 0.F);
        continue;
      }
      const float* from = x + begin / height_ * in_.image + row * in_.row;
      float* to = std::fill_n(band, left * channels, 0.F);
      std::fill(to + pixels * channels, band + read_.row, 0.F);
      if (dense) {
        copy(from - x, from - x + rows * pixels * channels, to);
        continue;
      }
      for (int64_t i = 0; i < pixels && in_.channel == 1; ++i)
        std::copy_n(from + i * in_.pixel, channels, to + i * channels);
      for (int64_t c = 0; c < channels && in_.channel != 1; ++c) {
        for (int64_t i = 0; i < pixels; ++i)
          to[i * channels + c] = from[i * in_.pixel + c * in_.channel];
      }
    }
  }

  Image image_;
  Layout layout_;
  // These are the strides of the input tensor.
  Strides in_;
  // The microkernel reads with these strides, which are the band's or else the input's.
  Strides read_;
  bool banded_;
  // This is the size of the image with as much of its padding as the windows reach.
  int64_t height_;
  int64_t width_;
};

// Returns why Windows cannot handle this image, or "".
inline std::string_view WindowsRefusal(const std::optional<Image>& image, int64_t batch) {
  if (!image) return "it has three spatial axes";
  const auto extent = [](const WindowAxis& a) {
    return static_cast<double>(a.pad_begin + a.input + a.pad_end + a.stride);
  };
  return extent(image->h) * extent(image->w) * image->channels * batch > 0x1p48
             ? "its offsets could overflow"
             : "";
}

// Returns whether a worker's scratch memory is out of proportion to `floats` floats of input and
// output, which happens with huge padding.
inline bool IsScratchTooLarge(int64_t scratch_bytes, int64_t floats) {
  return scratch_bytes > 4 * sizeof(float) * floats + (1 << 20);
}

// Sets `image`, or returns why a convolution is not to be run as a product of its windows.
inline std::string ConvRefusal(const Conv& op, const PrepareContext& p, Image& image) {
  const Dims& x = p.input(kData).dims;
  const Dims& w = p.input(kWeights).dims;
  const int64_t sums = NumElements(p.output(0).dims);
  if (std::string why = ProductRefusal(p, sums, NumElements(w) / w[0]); !why.empty()) return why;
  if (MayRoundToBf16(p, w[1])) return std::string(kBf16IsFaster);
  const std::optional<Image> found = ImageOf(WindowOf(op, x, w), x[1]);
  image = found.value_or(Image());
  return std::string(WindowsRefusal(found, x[0]));
}

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_CONV_WINDOWS_H_
