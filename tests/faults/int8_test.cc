// Tests for int8 bugs that oneDNN has, or that its integrations have shipped. The suite runs under
// each ISA cap.

#include <gtest/gtest.h>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

Net Quantised(const Op& op, DType dtype, const Array& x, const Array& w, int zero_point = 0) {
  Net net;
  const Value data = net.Dequantized(net.In(Typed(dtype, x)), dtype, {1, zero_point});
  return net.Out(net(op, {data, net.Dequantized(net.Const(Typed(DType::kI8, w)), DType::kI8, {})}));
}

TEST(Int8Faults, NoSaturationWithoutVnni) {
  const Array x = Full({1, 4, 1, 1}, 255);
  EXPECT_TRUE(Quantised(Conv{}, DType::kU8, x, Full({1, 4, 1, 1}, 127))
                  .Gives({Full({1, 1, 1, 1}, 129540)}));
  EXPECT_TRUE(Quantised(Matmul{}, DType::kI8, Full({2, 64}, 127), Full({64, 2}, 127))
                  .Gives({Full({2, 2}, 1032256)}));
}

TEST(Int8Faults, WeightsAreNotHalvedWithoutVnni) {
  EXPECT_TRUE(Quantised(Conv{}, DType::kI8, Full({1, 3, 8, 8}, 1), Full({8, 3, 5, 5}, 1))
                  .Gives({Full({1, 8, 4, 4}, 75)}));
}

// oneDNN's AVX-512 kernels refuse these post-ops, and the implementation that it falls back to does
// not use VNNI.
TEST(Int8Faults, WeightsAreNotHalvedByAnOlderKernelOnANewerCpu) {
  const ConvTranspose op{.pads = {1, 0, 1, 0}, .dilations = {2, 1}};
  const Arrays in = {Full({1, 1, 16, 10}, 3), Full({1, 17, 2, 1}, 1)};
  const Array expected = NaiveConvTranspose(op, in);
  Net net;
  const Value y = net(op, {net.Dequantized(net.In(Typed(DType::kI8, in[0])), DType::kI8, {}),
                           net.Dequantized(net.Const(Typed(DType::kI8, in[1])), DType::kI8, {})});
  const Value zeros = net.In(Typed(DType::kU8, Full(expected.dims, 0)));
  const Value rounded = net.Dequantized(net.Quantized(y, DType::kU8, {}), DType::kU8, {});
  const Value sum = net(Add{}, {rounded, net.Dequantized(zeros, DType::kU8, {})});
  EXPECT_TRUE(net.Out(net.Quantized(sum, DType::kU8, {})).Gives({expected}, true));
}

TEST(Int8Faults, SevenBitWeightsStayInt8OnEveryCpu) {
  const Net net = Quantised(Conv{}, DType::kU8, Full({1, 64, 1, 1}, 255), Full({1, 64, 1, 1}, 63));
  EXPECT_TRUE(net.Gives({Full({1, 1, 1, 1}, 1028160)}));
  EXPECT_EQ(net.Plan(), Strings{"onednn int8_conv"});
}

TEST(Int8Faults, PaddedBorders) {
  const Array row = {{8}, {3, 4, 4, 4, 4, 4, 3, 2}};
  EXPECT_TRUE(
      Quantised(Conv{.pads = {0, 1, 0, 2}}, DType::kI8, Full({1, 1, 3, 8}, 1),
                Full({1, 1, 1, 4}, 1))
          .Gives({Array::Generate({1, 1, 3, 8}, [&](const Dims& i) { return row({i[3]}); })}));
}

TEST(Int8Faults, PaddingIsTheZeroPoint) {
  EXPECT_TRUE(Quantised(Conv{.pads = {1, 1}}, DType::kU8, Full({1, 1, 4, 4}, 128),
                        Full({1, 1, 3, 3}, 1), 128)
                  .Gives({Full({1, 1, 4, 4}, 0)}));
}

TEST(Int8Faults, StridedConvTranspose) {
  for (const int64_t stride : {1, 2, 3, 4}) {
    for (const int64_t kernel : {1, 2, 3, 4}) {
      const Arrays in = {Full({1, 16, 8, 8}, 1), Full({16, 16, kernel, kernel}, 2)};
      for (const int64_t extra : {int64_t{0}, stride - 1}) {
        const ConvTranspose op{.strides = {stride, stride}, .output_padding = {extra, extra}};
        const Array expected = NaiveConvTranspose(op, in);
        if (stride == 3 && kernel == 4) {
          ASSERT_EQ(expected({0, 0, 0, 23}), 32);
        }
        EXPECT_TRUE(Quantised(op, DType::kI8, in[0], in[1]).Gives({expected}, !HasBrgemm()))
            << ToString(op) << kernel;
      }
    }
  }
}

}  // namespace
}  // namespace oarlock::test
