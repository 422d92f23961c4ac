// Tests the kernels of the quantized products, and of the ops around them. The references sum in
// f64, which is exact here, and integer results must equal them bit for bit.

#include <algorithm>
#include <cmath>
#include <vector>

#include "oarlock/kernels/tuned/ops.h"
#include "oarlock/platform/cpu.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

using oarlock::internal::DequantizeBlocks;
using oarlock::internal::Integer;
using oarlock::internal::PackedMatmul;

constexpr DType kU8 = DType::kU8;
constexpr DType kI8 = DType::kI8;

double LowestOf(DType dtype) { return dtype == kI8 ? -128 : 0; }

OpTest& WithBytes(OpTest& record, int input, DType dtype) {
  return record.InputDType(input, dtype).Range(input, LowestOf(dtype), LowestOf(dtype) + 255);
}

double ToByte(double real, Quantization q, DType dtype) {
  return std::clamp(std::nearbyint(real / q.scale) + q.zero_point, LowestOf(dtype),
                    LowestOf(dtype) + 255);
}

// Returns the sums of an Integer op on these inputs.
template <class Base>
Array IntegerSums(const Base& op, Arrays in) {
  for (double& value : in[0].values) value -= in[2].values[0];
  const int axis = std::is_same_v<Base, Matmul> ? in[1].dims.size() - 1
                   : std::is_same_v<Base, Conv> ? 0
                                                : 1;
  const Array weights = Array::Generate(in[1].dims, [&](const Dims& i) {
    return in[1](i) - in[3].values[i[axis] % in[3].values.size()];
  });
  return Naive(op, {in[0], weights});
}

template <class Base>
struct IntegerCase {
  Base op;
  Dims x;
  Dims weights;
  int64_t zeros = 1;
};

// The weights use all 8 bits, so about a quarter of their pairs would saturate without VNNI.
template <class Base>
void AddSumRecords(OpSuite& test, const std::vector<IntegerCase<Base>>& cases) {
  int variant = 0;
  for (const auto& [op, x, weights, zeros] : cases) {
    const DType data = variant % 2 == 0 ? kU8 : kI8;
    const DType stored = variant++ / 2 % 2 == 0 ? kI8 : kU8;
    for (const char* kernel : {"int8", "in_f64"}) {
      OpTest& record = test(Integer<Base>{op}).Case({x, weights, {}, {zeros}}).ForKernel(kernel);
      for (const int input : {0, 2}) WithBytes(record, input, data);
      for (const int input : {1, 3}) WithBytes(record, input, stored);
      record.Reference([base = op](const Arrays& in) { return IntegerSums(base, in); });
    }
  }
}

OARLOCK_OP_TESTS(IntegerSums, test) {
  AddSumRecords<Matmul>(test, {{{}, {1, 1}, {1, 1}},
                               {{}, {2, 5, 37}, {1, 37, 43}, 43},
                               {{}, {70, 9}, {9, 133}},
                               {{}, {2, 3, 6}, {2, 6, 17}, 17}});
  AddSumRecords<Conv>(
      test,
      {{{.pads = {1, 1, 1, 1}}, {2, 5, 4, 6}, {19, 5, 3, 3}, 19},
       {{.strides = {2, 3}, .pads = {3, 0, 1, 4}, .dilations = {2, 1}}, {1, 3, 7, 8}, {8, 3, 2, 3}},
       {{.pads = {2, 2}, .groups = 3}, {2, 6, 9}, {15, 2, 4}, 15},
       {{.pads = {1, 0, 1, 1, 0, 1}}, {1, 4, 2, 3, 3}, {3, 4, 2, 2, 2}}});
  AddSumRecords<ConvTranspose>(
      test, {{{.strides = {2, 2}, .pads = {1, 1, 1, 1}}, {2, 6, 3, 4}, {6, 17, 4, 4}, 17},
             {{.strides = {3, 4}, .pads = {2, 0, 1, 1}, .output_padding = {2, 1}},
              {1, 5, 3, 2},
              {5, 3, 2, 3}},
             {{.strides = {2}, .dilations = {3}, .groups = 2}, {1, 4, 5}, {4, 9, 3}, 9},
             {{.strides = {5, 1, 2}}, {1, 2, 1, 2, 2}, {2, 2, 2, 1, 3}}});
  const auto special = [&](const char* kernel, const Conv& op,
                           const std::vector<Dims>& shapes) -> OpTest& {
    OpTest& record = test(Integer<Conv>{op}).Case(shapes).ForKernel(kernel);
    for (const int input : {0, 1, 2, 3}) WithBytes(record, input, kI8);
    return record.Reference([op](const Arrays& in) { return IntegerSums(op, in); });
  };
  special("int8_depthwise", {.pads = {1, 1, 1, 1}, .groups = 19},
          {{2, 19, 4, 11}, {19, 1, 3, 3}, {}, {19}})
      .MayDecline(kTunedBackend, !HasBrgemm());
  special("int8_winograd", {.pads = {1, 1, 1, 1}}, {{1, 19, 11, 15}, {31, 19, 3, 3}, {}, {}})
      .Range(3, 0, 0)
      .MayDecline(kTunedBackend,
                  oarlock::internal::HasVnni(256) || oarlock::internal::HasVnni(512));
  // oneDNN's and ONNX Runtime's sums saturate on these.
  for (const double weight : {127, -128}) {
    OpTest& record =
        test(Integer<Matmul>{}).Case({{5, 1001}, {1001, 20}, {}, {}}).ForKernel("int8");
    record.InputDType(0, kU8).InputDType(1, kI8).InputDType(2, kU8).InputDType(3, kI8);
    record.Range(0, 255, 255).Range(1, weight, weight).Range(2, 0, 0).Range(3, 0, 0);
    record.Reference([=](const Arrays&) { return Full({5, 20}, 255 * weight * 1001); });
  }
  // Every op needs a record that is not for one kernel.
  const auto empty = [&]<class Base>(const Base& op, const Dims& x, const Dims& weights) {
    test(Integer<Base>{op})
        .Case({x, weights, {}, {}})
        .Range(0, 0, 99)
        .Range(1, 0, 99)
        .Range(2, 0, 9)
        .Range(3, 0, 9)
        .Reference([op](const Arrays& in) { return IntegerSums(op, in); });
  };
  empty(Matmul{}, {2, 0}, {0, 3});
  empty(Conv{}, {1, 0, 2}, {3, 0, 1});
  empty(ConvTranspose{}, {1, 0, 2}, {0, 3, 1});
}

// The scales are powers of two and the other operands whole numbers, so f32 does not round.
OARLOCK_OP_TESTS(IntegerEpilogues, test) {
  const Conv conv{.pads = {1, 1, 1, 1}};
  const Dims y = {2, 27, 3, 5};
  const Dims channels = {1, 27, 1, 1};
  for (const DType output : {DType::kF32, kU8, kI8}) {
    Epilogue e{.post_ops = {{Scale{0.25}},
                            {Round{}},
                            {Clip{-300, 300}},
                            {Add{}, false, Quantization{0.5, 3}},
                            {Prelu{}},
                            {Abs{}},
                            {Sub{}, true},
                            {Mul{}}},
               .input = {1.0F / 64},
               .output_dtype = output,
               .output = {4, output == kU8 ? 121 : -7}};
    for (int c = 0; c < 27; ++c) e.weight_scales.push_back(c % 2 == 0 ? 0.25 : 0.125);
    OpTest& record =
        test(Integer<Conv>{conv, e})
            .Case({{2, 6, 3, 5}, {27, 6, 3, 3}, {}, {27}, {27}, y, channels, {2, 1, 3, 1}, y});
    for (const int input : {0, 1, 2, 3, 5}) WithBytes(record, input, output == kU8 ? kU8 : kI8);
    for (const int input : {4, 6, 7, 8}) record.InputDType(input, DType::kF32);
    record.Adjust([](Arrays& in) {
      for (Array& array : in)
        std::ranges::for_each(array.values, [](double& v) { v = std::round(v); });
    });
    record.Reference([=](const Arrays& in) {
      const Array sums = IntegerSums(conv, in);
      return Array::Generate(y, [&](const Dims& i) {
        double v = sums(i) / 64 * e.weight_scales[i[1]] + in[4].values[i[1]];
        v = std::clamp(std::nearbyint(v / 4), -300.0, 300.0) + (in[5](i) - 3) / 2;
        v = (in[7](i) - std::abs(v < 0 ? v * in[6](i) : v)) * in[8](i);
        return output == DType::kF32 ? v : ToByte(v, e.output, output);
      });
    });
  }
}

// Returns seeded values that span the dtype, or only the `magnitude` values on each side of its
// middle.
Array Bytes(const Dims& dims, DType dtype, uint32_t seed, double magnitude = 127.5) {
  Array array = Random(dims, seed);
  for (double& v : array.values) v = std::round(magnitude * v + 127.5) + LowestOf(dtype);
  return array;
}

// The kernels and methods that these tests choose need constant weights or zero points.
template <class Base>
Net WithConstantWeights(const Base& op, DType dtype, const Arrays& in) {
  Net net;
  net.Out(net(Integer<Base>{op}, {net.In(Typed(dtype, in[0])), net.Const(Typed(dtype, in[1])),
                                  net.In(Typed(dtype, in[2])), net.Const(Typed(dtype, in[3]))}));
  return net;
}

TEST(IntegerDepthwise, IsExactForAllBytes) {
  uint32_t seed = 0;
  for (const auto& [op, x, weights, zeros] : std::vector<IntegerCase<Conv>>{
           {{.pads = {1, 1, 1, 1}, .groups = 19}, {2, 19, 5, 11}, {19, 1, 3, 3}, 19},
           {{.strides = {2, 2}, .pads = {2, 2, 2, 2}, .groups = 70},
            {1, 70, 43, 19},
            {70, 1, 5, 5}},
           {{.pads = {4, 0, 5, 1}, .dilations = {2, 3}, .groups = 8}, {1, 8, 3, 9}, {8, 1, 2, 2}},
           {{.groups = 300}, {1, 300, 9}, {300, 1, 7}, 300}}) {
    const DType dtype = seed++ % 2 == 0 ? kU8 : kI8;
    const Arrays in = {Bytes(x, dtype, seed), Bytes(weights, dtype, seed + 10),
                       Bytes({}, dtype, seed + 20), Bytes({zeros}, dtype, seed + 30)};
    const Net net = WithConstantWeights(op, dtype, in);
    EXPECT_EQ(net.OnlyStep().kernel, HasBrgemm() ? "int8_depthwise" : "int8");
    EXPECT_TRUE(net.Gives({IntegerSums(op, in)}, kNativeOnly));
  }
}

// The data is the largest, so any sum that can saturate does.
TEST(IntegerMatmul, IsExactByEachMethod) {
  for (const auto& [magnitude, method] : std::vector<std::pair<double, std::string>>{
           {30, "in fours, "}, {68, "in pairs, "}, {127.5, "widened"}}) {
    for (const int64_t rows : {1, 7}) {
      Arrays in = {Full({rows, 333}, 127), Bytes({333, 41}, kI8, 1, magnitude), Full({}, -128),
                   Full({}, 0)};
      for (const int64_t k : {0, 1, 4, 5, 9, 12, 332}) in[1]({k, 3}) = -128;
      for (const int64_t k : {18, 19, 22, 23, 26, 30}) in[1]({k, 40}) = 127;
      const Net net = WithConstantWeights(Matmul{}, kI8, in);
      const std::string used = net.OnlyStep().implementation;
      EXPECT_TRUE(used.ends_with("VNNI") || used.find(method) != std::string::npos) << used;
      EXPECT_TRUE(net.Gives({IntegerSums(Matmul{}, in)}, kNativeOnly));
    }
  }
}

TEST(IntegerWinograd, IsExactUpToItsLimitAndDeclinesBeyond) {
  const auto check = [](const Conv& op, DType dtype, const Arrays& in, bool fits) {
    const Net net = WithConstantWeights(op, dtype, in);
    const StepInfo step = net.OnlyStep();
    EXPECT_EQ(step.kernel,
              fits && !step.implementation.ends_with("VNNI") ? "int8_winograd" : "int8");
    EXPECT_TRUE(Holds(net.Run()[0], IntegerSums(op, in)));
  };
  for (const DType dtype : {kU8, kI8}) {
    const Array middle = Full({}, LowestOf(dtype) + 128);
    check({.pads = {1, 2, 0, 1}}, dtype,
          {Bytes({2, 21, 16, 22}, dtype, 1), Bytes({29, 21, 3, 3}, dtype, 2), Bytes({}, dtype, 3),
           middle},
          true);
  }
  for (const int64_t channels : {227, 228}) {
    check({}, kI8,
          {Full({1, channels, 10, 10}, -128), Full({32, channels, 3, 3}, -128), Full({}, 127),
           Full({}, 0)},
          channels == 227);
  }
}

// Gives each 4-bit value of a matrix of bytes an element of its own.
Array Nibbles(const Array& bytes, DType dtype) {
  Dims dims = bytes.dims;
  dims[dims.size() - 1] *= 2;
  Array values{dims, {}};
  for (const double byte : bytes.values) {
    const int bits = static_cast<int>(byte + 256) % 256;
    for (const int value : {bits % 16, bits / 16})
      values.values.push_back(dtype == kI8 && value > 7 ? value - 16 : value);
  }
  return values;
}

Array Dequantized(const DequantizeBlocks& op, DType dtype, const Array& x, const Array& scales,
                  const Array& zeros) {
  const Array values = op.bits == 4 ? Nibbles(x, dtype) : x;
  return Array::Generate(values.dims, [&](const Dims& i) {
    Dims block = i;
    block[op.axis] /= op.block_size;
    return (values(i) - zeros(block)) * scales(block);
  });
}

OARLOCK_OP_TESTS(DequantizeBlocks, test) {
  const auto record = [&](const DequantizeBlocks& op, DType dtype,
                          const std::vector<Dims>& shapes) {
    OpTest& made = test(op).Case(shapes).InputDType(1, DType::kF32).InputDType(2, dtype);
    WithBytes(made, 0, dtype).Reference([=](const Arrays& in) {
      return Dequantized(op, dtype, in[0], in[1], in[2]);
    });
  };
  record({1, 4, 4}, kI8, {{3, 5}, {3, 3}, {1, 1}});
  record({0, 2, 4}, kU8, {{5, 2}, {3, 4}, {3, 4}});
  record({1, 3, 8}, kU8, {{2, 7, 3}, {2, 3, 1}, {1, 3, 3}});
}

// Returns x with each block of its last axis rounded to multiples of 1 / 127 of its largest
// magnitude.
Array RoundedInBlocks(const Array& x, int64_t block_size) {
  return Array::Generate(x.dims, [&](const Dims& at) {
    Dims i = at;
    int64_t& k = i[i.size() - 1];
    const int64_t first = k / block_size * block_size;
    double largest = 0;
    for (k = first; k < std::min(x.dims.back(), first + block_size); ++k)
      largest = std::max(largest, std::abs(x(i)));
    const float step = static_cast<float>(largest) / 127;
    return std::nearbyint(static_cast<float>(x(at)) / step) * double{step};
  });
}

Array PackedProduct(const PackedMatmul& op, DType dtype, const Arrays& in) {
  const DequantizeBlocks blocks{op.transposed ? 1 : 0, op.block_size == 0 ? 1 << 20 : op.block_size,
                                op.bits};
  Array weights = op.bits == 16 ? in[1] : Dequantized(blocks, dtype, in[1], in[2], in[3]);
  if (op.transposed) weights = weights.Transposed({1, 0});
  weights = Array::Generate({in[0].dims.back(), weights.dims[1]},
                            [&](const Dims& i) { return weights(i); });
  const Array x = op.rounds_input ? RoundedInBlocks(in[0], op.block_size) : in[0];
  Array y = NaiveMatmul({x, weights.WithRank(x.dims.size())});
  if (op.post_ops.empty()) return y;
  return Array::Generate(y.dims, [&](const Dims& i) {
    return std::abs(y(i) + in[op.base_inputs()](i)) * in[op.base_inputs() + 1](i);
  });
}

OARLOCK_OP_TESTS(PackedMatmul, test) {
  const std::vector<PostOp> post_ops = {{Add{}}, {Abs{}}, {Mul{}}};
  // Each is tested with few rows and with many.
  const auto record = [&](const PackedMatmul& op, DType dtype, DType zeros, int64_t depth,
                          const std::vector<Dims>& shapes) {
    for (const char* kernel : {"packed", "in_f64"}) {
      OpTest& made =
          test(op).ForKernel(kernel).MayDecline(kTunedBackend, op.bits == 16 && !HasBrgemm());
      for (const int64_t rows : {2, 11}) {
        std::vector<Dims> all = {{rows, depth}};
        all.insert(all.end(), shapes.begin(), shapes.end());
        made.Case(all);
      }
      if (op.bits == 16) made.InputDType(1, dtype);
      if (op.bits != 16)
        WithBytes(made, 1, dtype).Range(2, 0.01, 0.1).InputDType(3, zeros).Range(3, 0, 7);
      made.Reference([=](const Arrays& in) { return PackedProduct(op, dtype, in); });
    }
  };
  record({4, 32, true, false, post_ops}, kU8, kU8, 77,
         {{21, 48}, {21, 3}, {21, 3}, {1, 21}, {1, 21}});
  record({4, 16, true, true}, kU8, DType::kF32, 40, {{35, 24}, {35, 3}, {35, 3}});
  record({4, 64, true, true, post_ops}, kU8, kU8, 128, {{9, 64}, {9, 2}, {1, 1}, {1, 9}, {1, 1}});
  record({4, 24}, kI8, kI8, 51, {{51, 9}, {3, 18}, {3, 18}});
  record({8, 0}, kI8, kI8, 1030, {{1030, 5}, {1, 5}, {1, 1}});
  record({8, 16, true}, kU8, kU8, 19, {{33, 32}, {1, 1}, {33, 2}});
  record({16, 0, false, false, post_ops}, DType::kF16, DType::kF32, 13,
         {{13, 37}, {1, 37}, {1, 37}});
  record({16, 0, true}, DType::kBF16, DType::kF32, 13, {{20, 13}});
  test(PackedMatmul{16})
      .InputDType(1, DType::kF16)
      .Case({{2, 0}, {0, 3}})
      .Reference([](const Arrays&) { return Full({2, 3}, 0); });
}

OARLOCK_OP_TESTS(DynamicQuantize, test) {
  // Each case spans [-51, 204] / 4, so the scale is exact.
  test(DynamicQuantize{})
      .Shapes({{2, 17, 3, 5}, {70000}})
      .Range(0, -12, 50)
      .Adjust([](Arrays& in) {
        in[0].values[1] = -12.75;
        in[0].values.back() = 51;
      })
      .ReferenceMany([](const Arrays& in) -> Arrays {
        return {Elementwise([](double x) { return ToByte(x, {0.25, 51}, kU8); })(in),
                Full({}, 0.25), Full({}, 51)};
      });
  test(DynamicQuantize{})
      .Shapes({{3}, {0, 2}})
      .Range(0, 0, 0)
      .ReferenceMany([](const Arrays& in) -> Arrays { return {in[0], Full({}, 1), Full({}, 0)}; });
}

OARLOCK_OP_TESTS(QuantizedMean, test) {
  test(oarlock::internal::kernels::tuned::QuantizedMean{0.5, 7})
      .Shapes({{2, 70, 3, 5}, {1, 3, 601}})
      .Range(0, -128, 127)
      .Reference([](const Arrays& in) {
        const Dims& x = in[0].dims;
        Array means = Array::Zeros(
            oarlock::internal::Concatenate(x.Slice(0, 2), Dims::Filled(x.size() - 2, 1)));
        const auto pixels = static_cast<double>(NumElements(x.Slice(2, x.size())));
        ForEachIndex(x, [&](const Dims& i) { means(i) += (in[0](i) - 7) / 2 / pixels; });
        return means;
      });
}

OARLOCK_OP_TESTS(Requantize, test) {
  const Epilogue unary{.post_ops = {{Abs{}}, {Scale{-1, 30}}},
                       .input = {0.5, 9},
                       .output_dtype = kU8,
                       .output = {0.25, 139}};
  for (const DType dtype : {kU8, kI8}) {
    WithBytes(test(oarlock::internal::kernels::tuned::Requantize{unary, true}), 0, dtype)
        .Shapes({{3, 17, 9, 5}})
        .Reference(Elementwise(
            [=](double x) { return ToByte(30 - std::abs(x - 9) / 2, unary.output, kU8); }));
  }
  const Epilogue e{.post_ops = {{Mul{}}, {Abs{}}, {Add{}, false, Quantization{0.5, 3}}},
                   .input = {0.25, 9},
                   .output_dtype = kI8,
                   .output = {0.5, -101}};
  test(oarlock::internal::kernels::tuned::Requantize{e})
      .Case({{2, 70, 3, 5}, {1, 70, 1, 1}, {2, 70, 3, 5}})
      .Case({{2, 3, 37, 41}, {2, 1, 37, 1}, {2, 3, 37, 41}})
      .Case({{}, {}, {}})
      .Range(0, -128, 127)
      .Range(2, -128, 127)
      .InputDType(1, DType::kF32)
      .Adjust([](Arrays& in) {
        std::ranges::for_each(in[1].values, [](double& v) { v = std::round(v); });
      })
      .Reference([=](const Arrays& in) {
        return Array::Generate(in[0].dims, [&](const Dims& i) {
          return ToByte(std::abs((in[0](i) - 9) / 4 * in[1](i)) + (in[2](i) - 3) / 2, e.output,
                        kI8);
        });
      });
}

}  // namespace
}  // namespace oarlock::test
