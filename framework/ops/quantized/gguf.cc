// Defines the formats of GGUF. Each function takes a block, and gives its value number i. The
// numbers in them are byte offsets in the block.

#include "oarlock/framework/ops/quantized/gguf.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "oarlock/platform/storage_types.h"

namespace oarlock::internal {
namespace {

using GgufBlock = const uint8_t*;

float HalfAt(GgufBlock at) {
  const auto bits = static_cast<uint16_t>(at[0] | at[1] << 8);
  return static_cast<float>(LoadAsDouble(DType::kF16, &bits));
}

// Returns field i of fields that are packed in runs of `run` bytes. A run's lowest fields come
// first, one from each of its bytes, and then those above them.
int BitField(GgufBlock bytes, int bits, int run, int i) {
  const int per_byte = 8 / bits;
  return bytes[i / (run * per_byte) * run + i % run] >> (i / run % per_byte * bits) &
         ((1 << bits) - 1);
}

float Scaled(float scale, int steps) { return scale * static_cast<float>(steps); }
int AsSigned(uint8_t byte) { return static_cast<int8_t>(byte); }

// The fifth bits of 32 values come before their nibbles.
int FiveBits(GgufBlock b, int i) { return BitField(b + 4, 4, 16, i) | BitField(b, 1, 1, i) << 4; }

int NonlinearNibble(GgufBlock b, int i) {
  constexpr std::array<int8_t, 16> kLevels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                              1,    13,   25,  38,  53,  69,  89,  113};
  return kLevels[BitField(b, 4, 16, i)];
}

// Returns twice the value of a 4-bit float, which is a whole number.
int TwiceFp4(int nibble) { return static_cast<int>(2 * DecodeStored(DType::kF4E2M1, nibble)); }

// Q4_K and Q5_K have a 6-bit scale and a 6-bit minimum for each 32 values.
float WithSixBitScales(GgufBlock b, int i, int steps) {
  const int group = i / 32;
  const GgufBlock s = b + 4 + group;
  const int scale = group < 4 ? s[0] & 63 : (s[4] & 15) | s[-4] >> 6 << 4;
  const int minimum = group < 4 ? s[4] & 63 : s[4] >> 4 | s[0] >> 6 << 4;
  return Scaled(Scaled(HalfAt(b), scale), steps) - Scaled(HalfAt(b + 2), minimum);
}

float DecodeQ2K(GgufBlock b, int i) {
  return Scaled(Scaled(HalfAt(b + 80), b[i / 16] & 15), BitField(b + 16, 2, 32, i)) -
         Scaled(HalfAt(b + 82), b[i / 16] >> 4);
}

float DecodeQ3K(GgufBlock b, int i) {
  const int scale = BitField(b + 96, 4, 8, i / 16) | BitField(b + 104, 2, 4, i / 16) << 4;
  return Scaled(Scaled(HalfAt(b + 108), scale - 32),
                (BitField(b + 32, 2, 32, i) | BitField(b, 1, 32, i) << 2) - 4);
}

float DecodeQ6K(GgufBlock b, int i) {
  return Scaled(Scaled(HalfAt(b + 208), AsSigned(b[192 + i / 16])),
                (BitField(b, 4, 64, i) | BitField(b + 128, 2, 32, i) << 4) - 32);
}

float DecodeQ8K(GgufBlock b, int i) {
  float scale = 0;
  std::memcpy(&scale, b, sizeof(scale));
  return Scaled(scale, AsSigned(b[4 + i]));
}

float DecodeIq4Xs(GgufBlock b, int i) {
  const int scale = BitField(b + 4, 4, 1, i / 32) | BitField(b + 2, 2, 1, i / 32) << 4;
  return Scaled(Scaled(HalfAt(b), scale - 32), NonlinearNibble(b + 8, i));
}

// A byte is a fraction of 256 with up to five ternary digits. The runs have 32, 16 and 4 bytes.
float DecodeTernary(GgufBlock b, int i) {
  constexpr std::array<int, 5> kPowers = {1, 3, 9, 27, 81};
  const int start = i < 160 ? 0 : i < 240 ? 32 : 48;
  const int run = i < 160 ? 32 : i < 240 ? 16 : 4;
  const int place = i - 5 * start;
  return Scaled(HalfAt(b + 52),
                (b[start + place % run] * kPowers[place / run] & 255) * 3 / 256 - 1);
}

float DecodeNvFp4(GgufBlock b, int i) {
  const uint8_t code = b[i / 16];
  // The scale is an 8-bit float without a sign, whose code for NaN means 0, or 480 with bit 7 set.
  const double scale = code == 127   ? 0
                       : code == 255 ? 480
                                     : DecodeStored(DType::kF8E4M3Fn, code & 127);
  return Scaled(static_cast<float>(scale / 2), TwiceFp4(BitField(b + 4, 4, 8, i)));
}

constexpr auto kGgufFormats = std::to_array<GgufFormat>({
    {"q1_0", 128, 18,
     [](GgufBlock b, int i) { return Scaled(HalfAt(b), 2 * BitField(b + 2, 1, 1, i) - 1); }},
    {"q2_0", 64, 18,
     [](GgufBlock b, int i) { return Scaled(HalfAt(b), BitField(b + 2, 2, 1, i) - 1); }},
    {"q4_0", 32, 18,
     [](GgufBlock b, int i) { return Scaled(HalfAt(b), BitField(b + 2, 4, 16, i) - 8); }},
    {"q4_1", 32, 20,
     [](GgufBlock b, int i) {
       return Scaled(HalfAt(b), BitField(b + 4, 4, 16, i)) + HalfAt(b + 2);
     }},
    {"q5_0", 32, 22, [](GgufBlock b, int i) { return Scaled(HalfAt(b), FiveBits(b + 2, i) - 16); }},
    {"q5_1", 32, 24,
     [](GgufBlock b, int i) { return Scaled(HalfAt(b), FiveBits(b + 4, i)) + HalfAt(b + 2); }},
    {"q8_0", 32, 34, [](GgufBlock b, int i) { return Scaled(HalfAt(b), AsSigned(b[2 + i])); }},
    {"q8_1", 32, 36, [](GgufBlock b, int i) { return Scaled(HalfAt(b), AsSigned(b[4 + i])); }},
    {"q2_k", 256, 84, DecodeQ2K},
    {"q3_k", 256, 110, DecodeQ3K},
    {"q4_k", 256, 144,
     [](GgufBlock b, int i) { return WithSixBitScales(b, i, BitField(b + 16, 4, 32, i)); }},
    {"q5_k", 256, 176,
     [](GgufBlock b, int i) {
       return WithSixBitScales(b, i, BitField(b + 48, 4, 32, i) | BitField(b + 16, 1, 32, i) << 4);
     }},
    {"q6_k", 256, 210, DecodeQ6K},
    {"q8_k", 256, 292, DecodeQ8K},
    {"iq4_nl", 32, 18,
     [](GgufBlock b, int i) { return Scaled(HalfAt(b), NonlinearNibble(b + 2, i)); }},
    {"iq4_xs", 256, 136, DecodeIq4Xs},
    {"tq1_0", 256, 54, DecodeTernary},
    {"tq2_0", 256, 66,
     [](GgufBlock b, int i) { return Scaled(HalfAt(b + 64), BitField(b, 2, 32, i) - 1); }},
    {"mxfp4", 32, 17,
     [](GgufBlock b, int i) {
       return Scaled(std::ldexp(1.0F, b[0] - 128), TwiceFp4(BitField(b + 1, 4, 16, i)));
     }},
    {"nvfp4", 64, 36, DecodeNvFp4},
});

}  // namespace

const GgufFormat& GgufFormatOf(std::string_view name) {
  const auto* found = std::ranges::find(kGgufFormats, name, &GgufFormat::name);
  if (found == kGgufFormats.end()) Fail(ErrorCode::kUnsupported, "the GGUF format ", Quoted(name));
  return *found;
}

TensorType DecodeGguf::Infer(const TensorType& blocks) const {
  const GgufFormat& known = GgufFormatOf(format);
  OARLOCK_ENFORCE(blocks.rank() == 2 && blocks.dims[1] == known.bytes, "a block of ", known.name,
                  " has ", known.bytes, " bytes");
  return {DType::kF32, {blocks.dims[0], known.values}};
}

}  // namespace oarlock::internal
