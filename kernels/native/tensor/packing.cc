// The kernels that pack and unpack streams of bits, and decode the blocks of GGUF.

#include <algorithm>
#include "oarlock/framework/ops/quantized/codes.h"
#include "oarlock/framework/ops/quantized/gguf.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::kernels::native {
namespace {

// Calls `convert(codes' offset, words' offset in bytes, codes, bytes)` for each row. Words are
// little-endian, so a row is a stream of bytes whatever their size.
template <class Convert>
void ForEachPackedRow(const Tensor& codes, const Tensor& words, const Convert& convert) {
  const int64_t count = codes.dims().back();
  const int64_t bytes = words.dims().back() * SizeOf(words.dtype());
  ParallelFor(codes.size() / count, GrainFor(8 * count), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) convert(row * count, row * bytes, count, bytes);
  });
}

// This holds up to 63 bits of a group, behind up to 7 that are left over from the one before.
__extension__ using BitBuffer = unsigned __int128;

void PackCodesKernel(ExecutionContext& c) {
  const CodeFormat& format = c.op<PackCodes>().format;
  const int width = format.BitsOfGroup();
  ForEachPackedRow(
      c.input(0), c.output(0), [&](int64_t from, int64_t to, int64_t count, int64_t bytes) {
        const uint8_t* codes = c.input(0).raw<uint8_t>() + from;
        BitBuffer buffer = 0;
        for (int64_t i = 0, first = 0, held = 0; i < bytes; ++i, buffer >>= 8, held -= 8) {
          for (; held < 8 && first < count; first += format.group_size, held += width) {
            uint64_t number = 0;
            for (int64_t k = std::min(first + format.group_size, count) - 1; k >= first; --k) {
              OARLOCK_ENFORCE(codes[k] < format.radix, "the code ", int{codes[k]}, " is not below ",
                              format.radix);
              number = number * format.radix + codes[k];
            }
            buffer |= BitBuffer{number} << held;
          }
          c.output(0).mutable_raw<uint8_t>()[to + i] = static_cast<uint8_t>(buffer);
        }
      });
}

void UnpackCodesKernel(ExecutionContext& c) {
  const CodeFormat& format = c.op<UnpackCodes>().format;
  const int width = format.BitsOfGroup();
  ForEachPackedRow(c.output(0), c.input(0), [&](int64_t to, int64_t from, int64_t count, int64_t) {
    const uint8_t* next = c.input(0).raw<uint8_t>() + from;
    BitBuffer buffer = 0;
    for (int64_t first = 0, held = 0; first < count;
         first += format.group_size, buffer >>= width, held -= width) {
      for (; held < width; held += 8) buffer |= BitBuffer{*next++} << held;
      uint64_t number = static_cast<uint64_t>(buffer) & ((uint64_t{1} << width) - 1);
      for (int64_t k = first; k < std::min(first + format.group_size, count);
           ++k, number /= format.radix)
        c.output(0).mutable_raw<uint8_t>()[to + k] = number % format.radix;
    }
  });
}

void DecodeGgufKernel(ExecutionContext& c) {
  const GgufFormat& format = GgufFormatOf(c.op<DecodeGguf>().format);
  ParallelFor(c.input(0).dims()[0], GrainFor(16 * format.values), [&](int64_t begin, int64_t end) {
    for (int64_t block = begin; block < end; ++block) {
      const uint8_t* bytes = c.input(0).raw<uint8_t>() + block * format.bytes;
      float* values = c.output(0).mutable_raw<float>() + block * format.values;
      for (int i = 0; i < format.values; ++i) values[i] = format.decode(bytes, i);
    }
  });
}

}  // namespace

void RegisterPacking(Registry& registry) {
  AddKernel<PackCodes>(registry, "bits", {DType::kU8}, PackCodesKernel);
  AddKernel<UnpackCodes>(registry, "bits", {DType::kU8, DType::kU32}, UnpackCodesKernel);
  AddKernel<DecodeGguf>(registry, "decode", {DType::kU8}, DecodeGgufKernel);
}

}  // namespace oarlock::internal::kernels::native
