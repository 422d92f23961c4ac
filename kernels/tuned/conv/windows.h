#ifndef OARLOCK_KERNELS_TUNED_CONV_WINDOWS_H_
#define OARLOCK_KERNELS_TUNED_CONV_WINDOWS_H_

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::internal::kernels::tuned {

// Below this many channels, an input is read in any layout, since a reorder would cost more.
inline constexpr int64_t kFewChannels = 5;

// The windows of a convolution as the rows of a product. They are read in place if they can be.
// Else the rows of the image that a block needs are first copied, with their padding, to a band.
class Windows {
 public:
  // With `changed`, the input is always copied, by the function that Locate is given.
  Windows(const Image& image, const TensorDesc& x, bool changed)
      : image_(image), layout_(x.layout) {
    auto& [h, w, channels] = image_;
    const auto one_to_one = [](const WindowAxis& a) {
      return a.kernel == 1 && a.stride == 1 && a.output == a.input;
    };
    if (changed && one_to_one(h) && one_to_one(w)) {
      // As one column, so that a block may end at any pixel.
      h.input = h.output = h.input * std::exchange(w, {}).input;
    }
    if (changed || layout_.blocked() || (channels >= kFewChannels && layout_.strides()[1] != 1))
      layout_ = Layout::ChannelsLast(x.dims);
    const Dims& strides = layout_.strides();
    const bool turned = x.rank() == 3 || x.dims[2] != h.input || x.dims[3] != w.input;
    in_ = {strides[0], turned ? strides.back() : strides[2], strides.back(),
           channels > 1 ? strides[1] : 1};
    const auto reach = [](const WindowAxis& a) { return a.Source(a.output - 1, a.kernel - 1) + 1; };
    banded_ = changed || in_.channel != 1 || h.pad_begin > 0 || w.pad_begin > 0 ||
              reach(h) > h.input || reach(w) > w.input;
    height_ = reach(h) + h.pad_begin;
    width_ = reach(w) + w.pad_begin;
    read_ = banded_ ? Strides{height_ * width_ * channels, width_ * channels, channels, 1} : in_;
  }

  const Layout& layout() const { return layout_; }
  // A band has whole rows of the output.
  int64_t step() const { return banded_ ? image_.w.output : 1; }
  int64_t row_floats() const {
    const auto& [h, w, channels] = image_;
    return channels * std::min(h.stride, h.kernel) * std::min(w.stride, w.kernel);
  }

  // Taps that follow each other in memory are merged.
  std::vector<int64_t> Taps() const {
    const auto& [h, w, channels] = image_;
    const bool across = w.kernel == 1 || w.dilation * read_.pixel == channels;
    const bool down = across && h.dilation * read_.row == w.kernel * channels;
    std::vector<int64_t> taps;
    for (int64_t i = 0; i < (down ? 1 : h.kernel); ++i) {
      for (int64_t j = 0; j < (across ? 1 : w.kernel); ++j)
        taps.push_back(i * h.dilation * read_.row + j * w.dilation * read_.pixel);
    }
    return taps;
  }

  // For one worker: the offsets of its rows, and then its band.
  int64_t ScratchBytes(int64_t pixels) const {
    const WindowAxis& h = image_.h;
    const int64_t rows = pixels / image_.w.output;
    const int64_t images = CeilDiv(std::max<int64_t>(rows, 1) - 1, h.output) + 1;
    const int64_t band_rows = rows * h.stride + images * ((h.kernel - 1) * h.dilation + 1);
    return AlignUp(pixels * sizeof(int64_t)) +
           (banded_ ? AlignUp(band_rows * read_.row * sizeof(float)) : 0);
  }

  // Copies the input's elements [begin, end).
  using Copy = FunctionRef<void(int64_t begin, int64_t end, float* to)>;

  Rows Locate(const float* x, Copy copy, int64_t begin, int64_t end, std::byte* scratch) const {
    const auto& [h, w, channels] = image_;
    auto* offsets = reinterpret_cast<int64_t*>(scratch);
    int64_t image = begin / w.output / h.output;
    int64_t row = begin / w.output % h.output;
    int64_t origin = 0;
    // Past the last input row that these windows meet.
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

  // The padded rows [begin, end), counted through the batch.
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
  Strides in_;
  Strides read_;  // Of the band, or else of the input.
  bool banded_;
  int64_t height_;  // With as much padding as the windows meet.
  int64_t width_;
};

// Why Windows must not be made for this image, or "".
inline std::string_view WindowsRefusal(const std::optional<Image>& image, int64_t batch) {
  if (!image) return "it has three spatial axes";
  const auto extent = [](const WindowAxis& a) {
    return static_cast<double>(a.pad_begin + a.input + a.pad_end + a.stride);
  };
  return extent(image->h) * extent(image->w) * image->channels * batch > 0x1p48
             ? "its offsets could overflow"
             : "";
}

// Whether a worker's scratch is out of all proportion to so many floats of data.
inline bool DwarfsTheData(int64_t scratch_bytes, int64_t floats) {
  return scratch_bytes > 4 * sizeof(float) * floats + (1 << 20);
}
inline constexpr std::string_view kTooMuchPadding = "the padding is far larger than the data";

}  // namespace oarlock::internal::kernels::tuned

#endif  // OARLOCK_KERNELS_TUNED_CONV_WINDOWS_H_
