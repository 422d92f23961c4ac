#include "oarlock/kernels/tuned/quantized/narrow_weights.h"

#include <algorithm>
#include <cstring>

#include "oarlock/kernels/common/narrow_values.h"
#include "oarlock/kernels/common/post_ops.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::tuned {

NarrowWeights::NarrowWeights(const PackedMatmul& op, const PrepareContext& p, Prepared& prepared)
    : bits_(op.bits),
      columns_(p.output(0).dims.back()),
      width_(2 * SimdGemm().lanes),
      shift_(p.input(kWeights).dtype == DType::kI8 ? 1 << (bits_ - 1) : 0),
      zero_dtype_(p.input(PackedMatmul::kZeroPoints).dtype),
      has_one_zero_(NumElements(p.input(PackedMatmul::kZeroPoints).dims) == 1) {
  const Dims& stored = p.input(kWeights).dims;
  depth_ = CeilDiv(op.transposed ? stored[1] * op.values_per_element() : stored[0], 32) * 32;
  block_size_ = op.block_size == 0 ? depth_ : std::min(op.block_size, depth_);
  blocks_ = CeilDiv(depth_, block_size_);

  // An input is read as it lies if it can be, so that its packed form can stand in for it.
  const auto wanted = [&](int input, bool takes_any_strides = true) {
    TensorDesc desc = p.input(input);
    if (desc.layout.blocked() || !takes_any_strides) desc.layout = Layout::RowMajor(desc.dims);
    prepared.Want(input, desc.layout);
    return desc;
  };
  auto& packings = prepared.contract().packings;
  packings[kWeights] = PackingOfWeights(op, wanted(kWeights, bits_ == 8));
  packings[PackedMatmul::kScales] = PackingOfBlocks<float>(op, wanted(PackedMatmul::kScales), 0);
  if (has_one_zero_) return;
  const TensorDesc zeros = wanted(PackedMatmul::kZeroPoints);
  packings[PackedMatmul::kZeroPoints] =
      zero_dtype_ == DType::kF32 ? PackingOfBlocks(op, zeros, static_cast<float>(shift_))
                                 : PackingOfBlocks(op, zeros, static_cast<uint8_t>(shift_));
}

Packing NarrowWeights::PackingOfWeights(const PackedMatmul& op, const TensorDesc& weights) const {
  // These count values, and not bytes.
  const int64_t per_byte = op.values_per_element();
  const Dims dims = {weights.dims[0], weights.dims[1] * per_byte};
  const Dims strides = bits_ == 8 ? weights.layout.strides() : Dims{dims[1], 1};
  const int64_t depth = dims[op.transposed ? 1 : 0];
  const int64_t depth_stride = strides[op.transposed ? 1 : 0];
  const int64_t column_stride = strides[op.transposed ? 0 : 1];
  const int64_t in_word = 32 / bits_;
  const int64_t words = depth_ / in_word;
  const int64_t panels = CeilDiv(columns_, width_);
  const uint32_t flip = shift_ * (bits_ == 4 ? 0x11111111U : 0x01010101U);

  // Calls `body(index of a word, offset of its first value, number of its values)`.
  const auto for_each_word = [=, columns = columns_, width = width_](int64_t panel,
                                                                     const auto& body) {
    for (int64_t word = 0; word < words; ++word) {
      const int64_t count = std::clamp<int64_t>(depth - word * in_word, 0, in_word);
      for (int64_t c = 0, column = panel * width; c < width; ++c, ++column) {
        body((panel * words + word) * width + c,
             word * in_word * depth_stride + column * column_stride, column < columns ? count : 0);
      }
    }
  };
  const auto pack = [=, bits = bits_](const Tensor& source, std::byte* packed) {
    const std::byte* from = source.raw();
    ParallelFor(panels, GrainFor(16 * words), [&](int64_t panel, int64_t end) {
      for (; panel < end; ++panel) {
        for_each_word(panel, [&](int64_t index, int64_t offset, int64_t count) {
          uint32_t word = 0;
          if (depth_stride == 1 && count == in_word) {
            std::memcpy(&word, from + (bits == 4 ? offset / 2 : offset), sizeof(word));
          } else {
            for (int64_t i = 0; i < count; ++i)
              word |= static_cast<uint32_t>(
                          IntegerAt(from, offset + i * depth_stride, DType::kU8, bits))
                      << (i * bits);
          }
          reinterpret_cast<uint32_t*>(packed)[index] = word ^ flip;
        });
      }
    });
  };
  const auto unpack = [=, bits = bits_](const std::byte* packed, std::byte* source) {
    std::fill_n(source, NumElements(weights.dims), std::byte{0});
    for (int64_t panel = 0; panel < panels; ++panel) {
      for_each_word(panel, [&](int64_t index, int64_t offset, int64_t count) {
        uint32_t word = reinterpret_cast<const uint32_t*>(packed)[index] ^ flip;
        for (; count > 0; --count, word >>= bits, offset += depth_stride)
          source[offset / per_byte] |=
              static_cast<std::byte>((word & ((1 << bits) - 1)) << (offset % per_byte * bits));
      });
    }
  };
  return {StrCat("words of ", bits_, op.transposed ? " bits, transposed" : " bits"),
          panels * words * width_ * 4, pack, unpack};
}

template <class T>
Packing NarrowWeights::PackingOfBlocks(const PackedMatmul& op, const TensorDesc& source,
                                       T shift) const {
  const auto stride = [&](int axis) {
    return source.dims[axis] == 1 ? 0 : source.layout.strides()[axis];
  };
  const int64_t block_stride = stride(op.transposed ? 1 : 0);
  const int64_t column_stride = stride(op.transposed ? 0 : 1);
  const int64_t given = source.dims[op.transposed ? 1 : 0];
  const int64_t size = CeilDiv(columns_, width_) * blocks_ * width_;
  // Calls `body(packed index, source offset)`. A block that is only padding repeats the last real
  // one.
  const auto for_each = [=, columns = columns_, width = width_,
                         blocks = blocks_](const auto& body) {
    for (int64_t first = 0; first < columns; first += width) {
      for (int64_t block = 0; block < blocks; ++block) {
        for (int64_t c = 0; c < std::min(width, columns - first); ++c) {
          body(first * blocks + block * width + c,
               std::min(block, given - 1) * block_stride + (first + c) * column_stride);
        }
      }
    }
  };
  Packing packing{StrCat(blocks_, " blocks of ", columns_, " columns plus ", +shift,
                         op.transposed ? ", transposed" : ""),
                  size * static_cast<int64_t>(sizeof(T)),
                  [=](const Tensor& values, std::byte* packed) {
                    const T* from = values.raw<T>();
                    T* to = reinterpret_cast<T*>(packed);
                    std::fill_n(to, size, 0);
                    for_each([&](int64_t index, int64_t offset) {
                      to[index] = shift == 0 ? from[offset] : static_cast<T>(from[offset] + shift);
                    });
                  }};
  if (shift != 0) return packing;
  packing.unpack = [=](const std::byte* packed, std::byte* values) {
    for_each([&](int64_t index, int64_t offset) {
      reinterpret_cast<T*>(values)[offset] = reinterpret_cast<const T*>(packed)[index];
    });
  };
  return packing;
}

NarrowPanel NarrowWeights::FirstPanel(const ExecutionContext& c) const {
  const Tensor& zeros = c.input(PackedMatmul::kZeroPoints);
  const bool are_floats = zero_dtype_ == DType::kF32;
  return {.words = c.input(kWeights).raw(),
          .scales = c.input(PackedMatmul::kScales).raw<float>(),
          .float_zeros = !has_one_zero_ && are_floats ? zeros.raw<float>() : nullptr,
          .byte_zeros = !has_one_zero_ && !are_floats ? zeros.raw<uint8_t>() : nullptr,
          .zero = has_one_zero_
                      ? ZeroPointAt(zeros.raw(), 0, zero_dtype_) + static_cast<float>(shift_)
                      : 0,
          .depth = depth_,
          .block_size = block_size_};
}

}  // namespace oarlock::internal::kernels::tuned
