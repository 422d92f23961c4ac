// Packs small unsigned codes into a stream of bits, as ONNX's Pack and Unpack do.

#ifndef OARLOCK_FRAMEWORK_OPS_QUANTIZED_CODES_H_
#define OARLOCK_FRAMEWORK_OPS_QUANTIZED_CODES_H_

#include <bit>
#include <cstdint>
#include <string_view>

#include "oarlock/framework/core/op.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal {

// Each `group_size` codes are the digits of one number in base `radix`, with the lowest first. The
// numbers of a row follow each other with their lowest bit first, each in as few bits as the
// largest needs.
struct CodeFormat {
  int64_t radix = 16;
  int64_t group_size = 1;

  void Attributes(AttributeVisitor& v) {
    v("radix", radix);
    v("group_size", group_size);
  }

  int BitsOfGroup() const {
    OARLOCK_ENFORCE(radix >= 2 && radix <= 256 && group_size > 0,
                    "the radix must be from 2 to 256, and a group must not be empty");
    int64_t numbers = 1;
    for (int64_t i = 0; i < group_size; ++i)
      OARLOCK_ENFORCE(!__builtin_mul_overflow(numbers, radix, &numbers),
                      "a group must fit 63 bits");
    return std::bit_width<uint64_t>(numbers - 1);
  }

  // Returns the type of the words for codes of this shape, whose last axis is packed.
  TensorType Packed(DType word, Dims codes) const {
    OARLOCK_ENFORCE(word == DType::kU8 || word == DType::kU32, "the words must be u8 or u32");
    NumElements(codes);
    int64_t& length = codes[NormalizeAxis(-1, codes.size())];
    const int bits = BitsOfGroup();
    length = CeilDiv(CeilDiv(length, group_size) * bits, BitsOf(word));
    return {word, codes};
  }
};

// Takes u8 codes, and packs their last axis into words of `dtype`.
struct PackCodes {
  static constexpr std::string_view kName = "pack_codes";
  CodeFormat format;
  DType dtype = DType::kU8;

  void Attributes(AttributeVisitor& v) {
    format.Attributes(v);
    v("dtype", dtype);
  }
  TensorType Infer(const TensorType& codes) const { return format.Packed(dtype, codes.dims); }
};

// Takes the words, and gives `count` codes for each of their rows.
struct UnpackCodes {
  static constexpr std::string_view kName = "unpack_codes";
  CodeFormat format;
  int64_t count = 0;

  void Attributes(AttributeVisitor& v) {
    format.Attributes(v);
    v("count", count);
  }
  TensorType Infer(const TensorType& words) const {
    Dims dims = words.dims;
    dims[NormalizeAxis(-1, dims.size())] = count;
    OARLOCK_ENFORCE(words == format.Packed(words.dtype, dims), count, " codes need ",
                    format.Packed(words.dtype, dims));
    return {DType::kU8, dims};
  }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_QUANTIZED_CODES_H_
