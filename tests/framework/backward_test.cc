// Tests AppendBackward, the Gradients op and the gradient ops on whole programs.

#include <cmath>
#include <fstream>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

// Adds the gradients of the sum of `y` as the net's next outputs.
void OutGradients(Net& net, Value y, const std::vector<Value>& parameters) {
  for (const Value gradient : AppendBackward(net.program, net(ReduceSum{}, {y}), parameters))
    net.Out(gradient);
}

Array Mapped(const Array& x, double (*function)(double)) { return Elementwise(function)({x}); }

TEST(Backward, UndoesABroadcastOnEitherSide) {
  const auto gives = [](const Op& op, const std::vector<double>& da,
                        const std::vector<double>& db) {
    Net net;
    const std::vector<Value> in = {net.In({{3, 1}, {1, 2, 3}}), net.In({{1, 2}, {10, 20}})};
    OutGradients(net, net(op, in), in);
    return net.Gives({{{3, 1}, da}, {{1, 2}, db}});
  };
  EXPECT_TRUE(gives(Sub{}, {2, 2, 2}, {-3, -3}));
  EXPECT_TRUE(gives(Mul{}, {30, 30, 30}, {6, 6}));
  EXPECT_TRUE(gives(Div{}, {0.15, 0.15, 0.15}, {-0.06, -0.015}));
}

TEST(Backward, SumsOverTheReadersOfAValue) {
  const Array a = Random({2, 3}, 1);
  Net net;
  const Value x = net.In(a);
  const Value square = net(Mul{}, {x, x});
  OutGradients(net, net(Add{}, {net(Sin{}, {square}), net(Scale{3}, {square})}), {x, square});
  EXPECT_TRUE(net.Gives({Mapped(a, [](double v) { return 2 * v * (std::cos(v * v) + 3); }),
                         Mapped(a, [](double v) { return std::cos(v * v) + 3; })}));
}

TEST(Backward, TellsAValueFromTheOneThatItOnlyPassesOn) {
  Net net;
  const Value x = net.In(Full({2}, 5));
  const Value same = net(Cast{DType::kF32}, {x});
  OutGradients(net, net(Add{}, {net(Scale{2}, {same}), x}), {same, x, x, net.In(Full({3}, 1))});
  EXPECT_TRUE(net.Gives({Full({2}, 2), Full({2}, 3), Full({2}, 3), Full({3}, 0)}, kNativeOnly));
}

TEST(Backward, ReachesAConstantThroughOpsThatWereFolded) {
  Net net;
  const Value w = net.Const({{2, 1}, {1, 2}});
  OutGradients(net, net(Mul{}, {net(Exp{}, {net(Transpose{}, {w})}), net.In({{1, 2}, {3, 4}})}),
               {w});
  EXPECT_TRUE(net.Gives({{{2, 1}, {3 * std::exp(1), 4 * std::exp(2)}}}));
}

TEST(Backward, GoesThroughShapesThatDependOnData) {
  Net net;
  const Value x = net.In({{4}, {0, 2, 0, 3}});
  const auto non_zero = [&](Value v) {
    return net(Gather{}, {v, net(Reshape{{-1}}, {net(NonZero{}, {v})})});
  };
  const Value once = non_zero(net(Mul{}, {x, x}));
  OutGradients(net, non_zero(net(Scale{1, -4}, {once})), {x});
  const Session session(net.program, net.registry);
  EXPECT_TRUE(Holds(session.Run(net.inputs)[0], {{4}, {0, 0, 0, 6}}));
  EXPECT_TRUE(Holds(session.Run({F32({{4}, {1, 2, 4, 3}})})[0], {{4}, {2, 0, 8, 6}}));
}

TEST(Backward, GivesHalvesTheirOwnDtype) {
  Net net;
  const Value x = net.In(Typed(DType::kF16, {{2}, {-1, 3}}));
  OutGradients(net, net(Mul{}, {net(Relu{}, {x}), x}), {x});
  EXPECT_EQ(net.Run()[0].dtype(), DType::kF16);
  EXPECT_TRUE(Holds(net.Run()[0], {{2}, {0, 6}}));
}

// Builds activation(conv(x, w) + b) with a 1 x 1 window. The tests differentiate its sum.
struct Layer {
  explicit Layer(const Op& activation) {
    for (const Array& array : in) values.push_back(net.In(array));
    y = net(activation, {net(Conv{}, values)});
  }
  Arrays in = {Random({2, 8, 3, 3}, 1), Random({8, 8, 1, 1}, 2), Random({8}, 3)};
  Net net;
  std::vector<Value> values;
  Value y;
};

TEST(Backward, ComputesOnlyWhatIsAskedFor) {
  for (const auto& [parameter, ops] :
       {std::pair(0, Strings{"conv_transpose"}), {1, {"conv_weights_grad"}}, {2, {"reduce_sum"}}}) {
    Layer layer(Tanh{});
    OutGradients(layer.net, layer.y, {layer.values[parameter]});
    const Strings all = layer.net.Ops({.passes_off = {"all"}});
    EXPECT_EQ(Strings(std::ranges::find(all, "tanh_grad") + 1, all.end()), ops);
  }
}

TEST(Backward, FusionKeepsWhatTheGradientNeeds) {
  for (const bool saves_output : {true, false}) {
    Layer layer(saves_output ? Op(Tanh{}) : Op(Swish{}));
    OutGradients(layer.net, layer.y, {layer.values[2]});
    const Array z = NaiveConv({}, layer.in);
    Array expected = Array::Zeros({8});
    ForEachIndex(z.dims, [&](const Dims& i) {
      const double gate = 1 / (1 + std::exp(-z(i)));
      expected.values[i[1]] +=
          saves_output ? std::pow(std::cosh(z(i)), -2) : gate + z(i) * gate * (1 - gate);
    });
    EXPECT_TRUE(layer.net.Gives({expected}));
    EXPECT_EQ(layer.net.Ops()[0], saves_output ? "fused_conv" : "conv");
  }
}

TEST(Backward, NamesWhatItCannotDifferentiate) {
  Net net;
  const Value x = net.In(Full({3}, 1));
  const Value w = net.In(Full({3}, 2));
  const Value y = net(Mul{}, {net.program.Add(CumProd{}, {x}, "running"), w});
  const auto run = [&](Value loss, Value parameter) {
    return [=]() mutable {
      net.Out(AppendBackward(net.program, loss, {parameter})[0]);
      EXPECT_TRUE(Holds(net.Run()[0], Full({3}, 1)));
    };
  };
  const Value loss = net(ReduceSum{}, {y});
  run(loss, w)();
  EXPECT_TRUE(Throws(run(loss, x), "cum_prod 'running' has no gradient", ErrorCode::kUnsupported));
  EXPECT_TRUE(Throws(run(y, w), "the loss must be one float, not f32[3]"));
  EXPECT_TRUE(
      Throws(run(loss, net.In(Typed(DType::kI32, Full({}, 1)))), "only floats have gradients"));
}

struct Careless {
  static constexpr std::string_view kName = "my.careless";
  static std::optional<Value> Lower(LowerBuilder& b) { return b.Add(ReduceSum{}, {b.in(0)}); }
  static TensorType Infer(const TensorType& x) { return {x.dtype, {}}; }
  static void Grad(GradBuilder& g) { g.Set(0, g.dout(0)); }
};

TEST(Backward, RefusesAGradientOfAnotherShape) {
  Net net;
  const Value x = net.In(Full({3}, 1));
  OutGradients(net, net(Careless{}, {x}), {x});
  EXPECT_TRUE(Throws([&] { net.Run(); }, "in the Grad of my.careless"));
}

TEST(Backward, ParametersThatChangeInPlaceAreNeverStale) {
  // The problem is large enough for the kernels that pack their weights.
  const Conv op{.pads = {1, 1, 1, 1}};
  const Dims dims = {1, 16, 16, 16};
  for (const Options& options : {Options(), Untuned(), Options{.use_onednn = false}}) {
    Net net;
    const Value x = net.In(Full(dims, 1));
    const Value y = net(op, {x, net.In(Full({16, 16, 3, 3}, 1))});
    net.Out(y);
    OutGradients(net, y, {x});
    const Session session(net.program, net.registry, options);
    for (const float weight : {1, 2, 4}) {
      std::fill_n(net.inputs[1].mutable_data<float>(), net.inputs[1].size(), weight);
      for (const Tensor& result : session.Run(net.inputs))
        EXPECT_NEAR(Array::Of(result)({0, 3, 5, 5}), 144 * weight, 0.01);
    }
  }
}

TEST(Backward, TrainsTheWeightsOfAnImportedModel) {
  const std::string path = ::testing::TempDir() + "/model.onnxtxt";
  std::ofstream(path) << R"(<ir_version: 9, opset_import: ["": 20]>
    g (float[1,2] x) => (float[1,1] y) <float[1,2] w = {3, 4}> { t = Gemm<transB=1>(x, w) y = Mul(t, t) })";
  Program program = ImportOnnx(path);
  const Value w = program.Find("w");
  program.MakeInput(w);
  program.Output("dw", AppendBackward(program, program.Find("y"), {w})[0]);
  const Session session(program, DefaultRegistry());
  const Tensor x = F32({{1, 2}, {1, 2}});
  EXPECT_TRUE(Holds(session.Run({x})[1], {{1, 2}, {22, 44}}));
  EXPECT_TRUE(Holds(session.Run({x, F32({{1, 2}, {1, 0}})})[1], {{1, 2}, {2, 4}}));
  EXPECT_TRUE(Throws([&] { program.Find("v"); }, "0 values are named 'v'"));
  EXPECT_TRUE(Throws([&] { program.MakeInput(w); }, "'w' is not a constant"));
}

TEST(Gradients, KeepTheLayoutOfTheirInputWithNoReorder) {
  const Dims dims = {2, 16, 4, 4};
  const Tensor x = F32(Random(dims, 1), Layout::ChannelsLast(dims));
  const Tensor vector = F32(Full({16}, 1));
  const std::vector<std::pair<Op, std::vector<Tensor>>> calls = {
      {Gelu{}, {x}},
      {Prelu{PreluMode::kChannel}, {x, vector}},
      {Mul{1}, {x, vector}},
      {MaxPool{.kernel = {2, 2}}, {x}},
      {AvgPool{.kernel = {2, 2}}, {x}},
      {GlobalAvgPool{}, {x}},
      {BatchNormTraining{}, {x, vector, vector}},
      {Concat{1}, {x, x}}};
  for (const bool onednn : {true, false}) {
    const Eager eager(DefaultRegistry(), {.use_onednn = onednn});
    for (auto [op, inputs] : calls) {
      inputs.push_back(eager.CallMany(op, inputs)[0]);
      EXPECT_EQ(LayoutName(eager.CallMany(Gradients{op}, inputs)[0].desc()), "channels_last")
          << op.name();
      for (const StepInfo& step : eager.Explain(Gradients{op}, inputs))
        EXPECT_NE(step.op, "reorder") << op.name();
    }
  }
}

TEST(Gradients, AgreeAtKinksAndTies) {
  const auto gives = [](const Op& op, const Arrays& in, const std::vector<double>& expected) {
    std::vector<Tensor> tensors;
    for (const Array& array : in) tensors.push_back(F32(array));
    tensors.push_back(F32(Full(Single(op, tensors).Run()[0].dims(), 1)));
    return Single(Gradients{op}, tensors).Gives({{in[0].dims, expected}}, kNativeOnly);
  };
  const Array x = {{4}, {-3, 0, 3, 6}};
  EXPECT_TRUE(gives(Relu{}, {x}, {0, 0, 1, 1}));
  EXPECT_TRUE(gives(Relu6{}, {x}, {0, 0, 1, 0}));
  EXPECT_TRUE(gives(Abs{}, {x}, {-1, 0, 1, 1}));
  EXPECT_TRUE(gives(LeakyRelu{0.25}, {x}, {0.25, 0.25, 1, 1}));
  EXPECT_TRUE(gives(Elu{2}, {x}, {2 * std::exp(-3), 2, 1, 1}));
  EXPECT_TRUE(gives(HardSwish{}, {x}, {0, 0.5, 1, 1}));
  EXPECT_TRUE(gives(HardSigmoid{0.125, 0.375}, {x}, {0, 0.125, 0.125, 0}));
  EXPECT_TRUE(gives(Max{}, {x, Full({}, 0)}, {0, 0.5, 1, 1}));
  EXPECT_TRUE(gives(Pow{}, {x, Full({}, 0)}, {0, 0, 0, 0}));
  EXPECT_TRUE(gives(ReduceProd{}, {x}, {0, -54, 0, 0}));
  EXPECT_TRUE(gives(ReduceMax{}, {{{3}, {2, 1, 2}}}, {0.5, 0, 0.5}));
  EXPECT_TRUE(gives(MaxPool{.kernel = {2, 2}, .pads = {1, 0, 0, 0}}, {Full({1, 1, 2, 2}, 7)},
                    {2, 0, 0, 0}));
}

TEST(Gradients, HoldAtTheEndsOfTheRange) {
  const Tensor x = F32({{6}, {-1e30, -1e10, -200, 200, 1e10, 1e30}});
  for (const Op& op :
       std::vector<Op>{Elu{}, Gelu{}, Gelu{true}, Swish{}, HardSwish{}, Mish{}, Softplus{}}) {
    EXPECT_TRUE(Single(Gradients{op}, {x, F32(Full({6}, 1))})
                    .Gives({{{6}, {0, 0, 0, 1, 1, 1}}}, kNativeOnly))
        << ToString(op);
  }
}

TEST(Backward, StopsAnInfinityAtAFlatPart) {
  for (const Op& op : std::vector<Op>{Relu{}, Relu6{}, Max{}}) {
    Net net;
    std::vector<Value> in = {net.In({{2}, {-1, 4}})};
    if (op.name() == Max::kName) in.push_back(net.Const(Full({}, 0)));
    OutGradients(net, net(Sqrt{}, {net(op, in)}), {in[0]});
    EXPECT_TRUE(net.Gives({{{2}, {0, 0.25}}})) << op.name();
  }
}

TEST(Gradients, OfASharedMatrixAreNeverHeldForEachSample) {
  const Eager eager(DefaultRegistry(), {.max_tensor_bytes = 1 << 16});
  const Tensor dz = F32(Full({64, 2, 1, 64}, 1));
  EXPECT_TRUE(Holds(eager.Call(Gradients{Matmul{}, {1}}, dz, F32(Full({2, 64, 64}, 1)), dz),
                    Full({2, 64, 64}, 64)));
  const Tensor columns = F32(Full({64, 64, 1}, 1));
  EXPECT_TRUE(Holds(eager.Call(Gradients{Matmul{}}, F32(Full({64, 64}, 1)), columns, columns),
                    Full({64, 64}, 64)));
}

TEST(GradientOps, TakeNhwcAsTheirForwardOpsDo) {
  const Eager eager(DefaultRegistry());
  const Tensor x = F32({{1, 2, 1, 2}, {1, 5, 3, 4}});
  EXPECT_TRUE(Holds(eager.CallByName("max_pool_grad", {x, F32({{1, 1, 1, 2}, {7, 8}})},
                                     {{"kernel", Dims{2, 1}}, {"data_format", "NHWC"}})[0],
                    {{1, 2, 1, 2}, {0, 8, 7, 0}}));
  EXPECT_TRUE(Holds(
      eager.Call(ConvWeightsGrad{{.data_format = kNHWC}, {1, 1}}, x, F32({{1, 2, 1, 1}, {1, 10}})),
      {{1, 2, 1, 1}, {31, 45}}));
  const Tensor ones = F32(Full({2}, 1));
  const std::vector<Tensor> bias =
      eager.CallMany(BatchNormTrainingGrad{{.data_format = kNHWC}, {2}}, {x, x, ones, ones, ones});
  EXPECT_EQ(bias[0].size() + bias[1].size(), 0);
  EXPECT_TRUE(Holds(bias[2], {{2}, {4, 9}}));
}

}  // namespace
}  // namespace oarlock::test
