// Tests the kernels of the ops that fusion makes, and of quantize and dequantize.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

double Quantized(double real, Quantization q, DType dtype) {
  const double lowest = dtype == DType::kI8 ? -128 : 0;
  return std::clamp(std::nearbyint(real / q.scale) + q.zero_point, lowest, lowest + 255);
}

template <class Base>
struct Problem {
  Base op;
  std::vector<Dims> inputs;
  Dims result;
  Dims channels;  // This shape has one value for each channel.
  bool on_onednn = true;

  std::vector<Dims> With(const std::vector<Dims>& operands) const {
    std::vector<Dims> all = inputs;
    all.insert(all.end(), operands.begin(), operands.end());
    return all;
  }
};

template <class Base>
void AddFloatRecords(OpSuite& test, const Problem<Base>& p) {
  const auto record = [&](const std::vector<PostOp>& post_ops, const std::vector<Dims>& operands,
                          double (*tail)(double, double, double)) {
    test(Fused<Base>{p.op, {post_ops}})
        .Case(p.With(operands))
        .MayDecline(kOnednnBackend,
                    !p.on_onednn || !HasBrgemm() || (operands[0] == p.result && !HasAvx512()))
        .Reference([p, tail](const Arrays& in) {
          const size_t n = p.inputs.size();
          const Array y = Naive(p.op, {in.begin(), in.begin() + n});
          return Array::Generate(y.dims,
                                 [&](const Dims& i) { return tail(y(i), in[n](i), in[n + 1](i)); });
        });
  };
  record({{Add{}}, {Relu{}}, {Sub{}, true}}, {p.result, p.channels},
         [](double y, double a, double b) { return b - std::max(y + a, 0.0); });
  record({{Prelu{}}, {Scale{2, 1}}, {Mul{}}}, {p.channels, Dims::Filled(p.result.size(), 1)},
         [](double y, double a, double b) { return (2 * (y < 0 ? y * a : y) + 1) * b; });
}

// The scales are powers of two, and the weights are even and fit in 7 bits, so every kernel must be
// exact on every CPU.
template <class Base>
void AddInt8Records(OpSuite& test, const Problem<Base>& p) {
  for (const DType output : {DType::kF32, DType::kU8, DType::kI8}) {
    const bool residual = output != DType::kF32;
    Epilogue e{
        .post_ops = {{Add{}, false, residual ? std::optional(Quantization{0.5, 3}) : std::nullopt},
                     {Prelu{}}},
        .input = {0.25, 5},
        .output_dtype = output,
        .output = {4, output == DType::kU8 ? 120 : -7}};
    for (int64_t c = 0; c < NumElements(p.channels); ++c)
      e.weight_scales.push_back(c % 2 == 0 ? 0.125 : 0.0625);
    const int n = static_cast<int>(p.inputs.size());
    OpTest& record = test(Int8<Base>{p.op, e})
                         .Case(p.With({p.result, p.channels}))
                         .MayDecline(kOnednnBackend,
                                     !p.on_onednn || (std::is_same_v<Base, Matmul> && !HasVnni()));
    record.Range(0, -128, 127)
        .Range(1, -32, 32)
        .Range(n, -100, 100)
        .InputDType(1, DType::kI8)
        .InputDType(n, residual ? output : DType::kF32)
        .InputDType(n + 1, DType::kF32);
    if (n == 3) record.InputDType(2, DType::kF32);
    record.Adjust([](Arrays& in) {
      for (size_t i = 1; i < in.size(); ++i) {
        for (double& value : in[i].values) value = std::round(value) * (i == 1 ? 2 : 1);
      }
    });
    record.Reference([=](Arrays in) {
      for (double& value : in[0].values) value = (value - 5) / 4;
      const Array sums = Naive(p.op, {in[0], in[1]});
      const Array scales{p.channels, {e.weight_scales.begin(), e.weight_scales.end()}};
      const Array bias = n == 3 ? Array{p.channels, in[2].values} : Full(p.channels, 0);
      return Array::Generate(sums.dims, [&](const Dims& i) {
        double y = sums(i) * scales(i) + bias(i) + (residual ? (in[n](i) - 3) / 2 : in[n](i));
        y *= y < 0 ? in[n + 1](i) : 1;
        return residual ? Quantized(y, e.output, output) : y;
      });
    });
  }
}

OARLOCK_OP_TESTS(Fused, test) {
  const auto add = [&]<class Base>(const Problem<Base>& p) {
    AddFloatRecords(test, p);
    AddInt8Records(test, p);
  };
  add(Problem<Conv>{
      {.pads = {1, 1, 1, 1}}, {{2, 8, 3, 5}, {17, 8, 3, 3}, {17}}, {2, 17, 3, 5}, {1, 17, 1, 1}});
  add(Problem<Conv>{{.groups = 16}, {{1, 16, 7}, {16, 1, 3}}, {1, 16, 5}, {1, 16, 1}, false});
  add(Problem<Conv>{{.groups = 16}, {{1, 16, 4, 7}, {16, 1, 3, 3}}, {1, 16, 2, 5}, {1, 16, 1, 1}});
  add(Problem<ConvTranspose>{{.strides = {2, 2}, .pads = {1, 1, 1, 1}},
                             {{1, 8, 2, 3}, {8, 17, 3, 3}, {17}},
                             {1, 17, 3, 5},
                             {1, 17, 1, 1},
                             HasAvx512()});
  add(Problem<Matmul>{{}, {{2, 3, 9}, {1, 9, 17}}, {2, 3, 17}, {1, 1, 17}});
}

OARLOCK_OP_TESTS(Quantize, test) {
  // The scale and the zero point run along axis 1 of rank 4, or are scalars.
  const auto spread = [](const Array& a, const Dims& i) {
    return a.values[a.dims.empty() ? 0 : i[1]];
  };
  const auto cases = [](OpTest& record) -> OpTest& {
    return record.Case({{2, 17, 3, 2}, {17}, {17}})
        .Case({{2, 16, 3}, {}, {}})
        .Case({{35001}, {}, {}})
        .Range(2, -20, 20)
        .Adjust([](Arrays& in) {
          for (double& value : in[0].values) value = std::round(value * 200) / 2;
          for (double& value : in[1].values) value = std::exp2(std::round(value / 2));
        });
  };
  for (const DType dtype : {DType::kU8, DType::kI8}) {
    cases(test(Quantize{})).InputDType(2, dtype).Reference([=](const Arrays& in) {
      return Array::Generate(in[0].dims, [&](const Dims& i) {
        return Quantized(in[0](i),
                         {static_cast<float>(spread(in[1], i)), static_cast<int>(spread(in[2], i))},
                         dtype);
      });
    });
  }
  cases(test(Dequantize{})).InputDType(1, DType::kF32).Reference([=](const Arrays& in) {
    return Array::Generate(in[0].dims, [&](const Dims& i) {
      return (in[0](i) - spread(in[2], i)) * spread(in[1], i);
    });
  });
}

TEST(PreluPostOp, RunsInsideEachConvolution) {
  struct Case {
    Op op;
    Dims x;
    Dims w;
    // These are expected with AVX-512, AVX2 and SSE4.1.
    std::array<const char*, 3> implementations;
  };
  const std::vector<Case> cases = {
      {Conv{}, {2, 16, 5, 7}, {24, 16, 3, 3}, {"brg_conv_fwd", "brg_conv_fwd", "jit:sse41"}},
      {Conv{}, {2, 16, 3, 5}, {16, 16, 1, 1}, {"brgconv_1x1", "brgconv_1x1", "jit_1x1"}},
      {Conv{.groups = 16}, {2, 16, 5, 7}, {16, 1, 3, 3}, {"brdgmm_dw", "brdgmm_dw", "jit_dw"}},
      {Conv{.groups = 4}, {2, 16, 5, 7}, {16, 4, 3, 3}, {"", "", nullptr}},
      {ConvTranspose{.strides = {2, 2}},
       {2, 16, 2, 4},
       {16, 17, 2, 2},
       {"brg_deconv", "brg_deconv", nullptr}},
  };
  const size_t level = HasAvx512() ? 0 : HasBrgemm() ? 1 : 2;
  for (const auto& [op, x, w, implementations] : cases) {
    const Arrays in = {Random(x, 1), Random(w, 2)};
    const Array y =
        op.TryAs<Conv>() != nullptr ? Naive(op.As<Conv>(), in) : Naive(op.As<ConvTranspose>(), in);
    for (const Dims& dims : {Dims{1}, Dims{y.dims[1], 1, 1}, y.dims.Slice(1, 4), y.dims}) {
      const Array slopes = Random(dims, 3);
      Net net;
      net.Out(net(Prelu{}, {net(op, {net.In(in[0]), net.Const(in[1])}), net.Const(slopes)}));
      SCOPED_TRACE(ToString(op) + ToString(w) + ToString(dims));
      EXPECT_TRUE(net.Gives(
          {Broadcasting([](double v, double s) { return v < 0 ? v * s : v; })({y, slopes})},
          implementations[level] == nullptr));
      EXPECT_EQ(net.Ops({.use_onednn = false}).size(), 1);
      // Below AVX2, oneDNN has only reference code for a slope for each element.
      if (implementations[level] == nullptr || (level == 2 && NumElements(dims) > y.dims[1]))
        continue;
      const StepInfo step = net.OnlyStep();
      EXPECT_EQ(step.backend, "onednn");
      EXPECT_NE(step.implementation.find(implementations[level]), std::string::npos)
          << step.implementation;
    }
  }
}

TEST(PreluPostOp, RunsInsideTheJitConvolutionOfBlockedData) {
  const Dims x = {1, 16, 5, 5};
  Net net;
  const Value y = net(Conv{}, {net.In(F32(Full(x, -1), Layout::Blocked(x, 8))),
                               net.Const(Full({16, 16, 3, 3}, 1))});
  net.Out(net(Prelu{PreluMode::kChannel}, {y, net.Const(Iota({16}))}));
  EXPECT_TRUE(
      net.Gives({Array::Generate({1, 16, 3, 3}, [](const Dims& i) { return -144 * i[1]; })}));
  EXPECT_TRUE(net.OnlyStep().implementation.starts_with("jit:"));
}

}  // namespace
}  // namespace oarlock::test
