// Defines a family of sweep cases for each of oneDNN's handlers. sweep.h explains the method.
#include <gtest/gtest.h>

#include "oarlock/tests/sweep/sweep.h"

namespace oarlock::test {
namespace {

using oarlock::internal::Concatenate;

// Returns the dims with a chosen subset of them set to 1.
Dims Broadcast(Dims dims, Choices& c) {
  for (int64_t& dim : dims) dim = dim > 1 && c.Either() ? 1 : dim;
  return dims;
}

TEST(Sweep, Matmul) {
  Sweep({"matmul"}, [](Choices& c) {
    const Dims batch = c.Shape(c.Below(3), {1, 2});
    const Dims mkn = c.OneOf<Dims>({{2, 2, 2}, {3, 5, 4}, {1, 3, 2}, {2, 1, 3}, {3, 2, 1}});
    // This picks the operand that takes every order of axes, and may broadcast.
    const bool left = c.Either();
    const Dims x = Concatenate(left ? Broadcast(batch, c) : batch, {mkn[0], mkn[1]});
    const Dims y = Concatenate(left ? batch : Broadcast(batch, c), {mkn[1], mkn[2]});
    Call call{Matmul{}, {left ? c.Permuted(x) : c.Anyhow(x), left ? c.Anyhow(y) : c.Permuted(y)}};
    if (c.Either()) call.inputs[1] = call.inputs[1].AsConstant();
    return call;
  });
}

TEST(Sweep, MatmulInEveryPairOfOrders) {
  Sweep({"matmul"}, [](Choices& c) {
    const Dims batch = c.Shape(2, {1, 2});
    return Call{Matmul{},
                {c.Permuted(Concatenate(batch, {2, 3})),
                 c.Permuted(Concatenate(Broadcast(batch, c), {3, 2}))}};
  });
}

TEST(Sweep, MatmulOfRankFive) {
  Sweep({"matmul"}, [](Choices& c) {
    const Dims batch = c.Shape(3, {1, 2});
    const Dims x = Concatenate(batch, {2, 3});
    const Dims y = Concatenate(batch, {3, 2});
    return c.Either() ? Call{Matmul{}, {c.Permuted(x), c.Anyhow(y)}}
                      : Call{Matmul{}, {c.Anyhow(x), c.Permuted(y)}};
  });
}

// Chooses a convolution: its channels and groups, then its window, and the layout of its data.
Call Convolution(Choices& c, bool transposed) {
  const Dims channels = c.OneOf<Dims>({{1, 1, 1},
                                       {1, 16, 1},
                                       {3, 16, 1},
                                       {4, 3, 1},
                                       {5, 8, 1},
                                       {16, 1, 1},
                                       {17, 24, 1},
                                       {32, 16, 1},
                                       {1, 1, 3},
                                       {1, 1, 16},
                                       {1, 2, 4},
                                       {2, 8, 2},
                                       {8, 8, 2}});
  const auto [in, out, groups] = std::array{channels[0], channels[1], channels[2]};
  const Dims space = c.OneOf<Dims>({{1}, {2}, {9}, {1, 6}, {5, 1}, {8, 8}, {2, 4, 3}});
  const int rank = space.size();
  const int64_t kernel = c.OneOf({1, 2, 3});
  const Dims strides = Dims::Filled(rank, c.OneOf({1, 2, 3}));
  const Dims dilations = Dims::Filled(rank, kernel > 1 ? c.OneOf({1, 2}) : 1);
  const Dims pads = Dims::Filled(rank, c.OneOf({0, 1}));
  const Dims w = Concatenate(transposed ? Dims{in * groups, out} : Dims{out * groups, in},
                             Dims::Filled(rank, kernel));
  return {transposed ? Op(ConvTranspose{strides, pads, dilations, groups})
                     : Op(Conv{strides, pads, dilations, groups}),
          {c.Image(Concatenate({rank == 2 ? 2 : 1, in * groups}, space)), c.Anyhow(w)}};
}

TEST(Sweep, Conv) {
  Sweep({"conv"}, [](Choices& c) { return Convolution(c, false); });
}

TEST(Sweep, ConvTranspose) {
  Sweep({"conv_transpose"}, [](Choices& c) { return Convolution(c, true); });
}

TEST(Sweep, ConvWeightsGradient) {
  Sweep({"conv_weights_grad"},
        [](Choices& c) { return GradientsOf(Convolution(c, false), {1}, c); });
}

// Adds a binary post-op whose operand is a scalar, has one value for each channel, or is whole.
template <class Base>
Call WithPostOp(const Base& base, std::vector<Tensor> inputs, Choices& c) {
  const Dims result =
      Eager(DefaultRegistry(), {.use_onednn = false}).CallMany(base, inputs)[0].dims();
  const int axis = std::is_same_v<Base, Matmul> ? result.size() - 1 : 1;
  const int64_t turn = c.Turn(6);
  Dims dims = turn % 3 == 2 ? result : Dims::Filled(result.size(), 1);
  if (turn % 3 == 1) dims[axis] = result[axis];
  inputs.push_back(c.Anyhow(dims));
  return {Fused<Base>{base, {{{turn < 3 ? Op(Prelu{}) : Op(Add{})}, {Relu{}}}}}, inputs};
}

TEST(Sweep, PostOps) {
  Sweep({"fused_conv"}, [](Choices& c) {
    const int64_t kind = c.Below(3);
    if (kind == 2) {
      const Dims x = c.Shape(c.OneOf({2, 3}), {1, 3, 17});
      const Dims y = Concatenate(Dims::Filled(x.size() - 2, 1), {x.back(), c.OneOf({1, 3, 17})});
      const Tensor weights = c.Anyhow(y);
      return WithPostOp(Matmul{}, {c.Permuted(x), c.Either() ? weights.AsConstant() : weights}, c);
    }
    const Call plain = Convolution(c, kind == 1);
    return kind == 1 ? WithPostOp(plain.op.As<ConvTranspose>(), plain.inputs, c)
                     : WithPostOp(plain.op.As<Conv>(), plain.inputs, c);
  });
}

TEST(Sweep, PostOpsOfStridedTransposesAtEveryWidth) {
  Sweep({"fused_conv_transpose"}, [](Choices& c) {
    const int64_t pad = c.Below(3);
    const ConvTranspose op{.strides = {c.OneOf({2, 3}), 2 + c.Below(3)},
                           .pads = {0, pad, 0, c.Below(2)},
                           .output_padding = {0, c.Below(2)}};
    return WithPostOp(
        op,
        {c.Anyhow({1, 8, 2, 1 + c.Below(14)}), c.Anyhow({8, c.OneOf({3, 16}), 2, 1 + c.Below(5)})},
        c);
  });
}

TEST(Sweep, Int8Convolutions) {
  Sweep({"int8_conv", "int8_conv_transpose"}, [](Choices& c) {
    const bool transposed = c.Either();
    const Call real = Convolution(c, transposed);
    const bool is_signed = real.inputs[0].layout().blocked();
    // The weights are even and have 7 bits, as oneDNN needs without VNNI.
    const auto whole = [&](int input, DType dtype, double factor, double shift) {
      Array values = Array::Of(real.inputs[input]);
      for (double& value : values.values) value = std::round(value * 30) * factor + shift;
      return values.ToTensor(dtype, real.inputs[input].layout());
    };
    const Epilogue epilogue{.input = {1, IsRowMajor(real.inputs[0].desc()) ? 3 : 0},
                            .weight_scales = {0.5}};
    return Call{transposed ? Op(Int8<ConvTranspose>{real.op.As<ConvTranspose>(), epilogue})
                           : Op(Int8<Conv>{real.op.As<Conv>(), epilogue}),
                {is_signed ? whole(0, DType::kI8, 1, 0) : whole(0, DType::kU8, 1, 30),
                 whole(1, DType::kI8, 2, 0).AsConstant()}};
  });
}

TEST(Sweep, PoolingAndItsGradient) {
  Sweep({"max_pool", "avg_pool", "max_pool_grad", "avg_pool_grad"}, [](Choices& c) {
    const Dims space = c.OneOf<Dims>({{1}, {7}, {1, 6}, {5, 1}, {6, 7}, {3, 4, 5}});
    const auto each = [&](std::initializer_list<int64_t> values) {
      return Dims::Filled(space.size(), c.OneOf(values));
    };
    const MaxPool max{.kernel = each({1, 2, 3}),
                      .strides = each({1, 2, 3}),
                      .pads = each({0, 1}),
                      .ceil_mode = c.Either()};
    const int64_t kind = c.Below(3);
    const Op op =
        kind == 0 ? Op(max)
                  : Op(AvgPool{max.kernel, max.strides, max.pads, {}, max.ceil_mode, kind == 2});
    const Call call{op, {c.Image(Concatenate({2, c.OneOf({1, 3, 16})}, space))}};
    return c.Either() ? GradientsOf(call, {0}, c) : call;
  });
}

TEST(Sweep, Int8Pooling) {
  Sweep({"max_pool"}, [](Choices& c) {
    const Dims dims = {c.OneOf({1, 2}), c.OneOf({3, 8, 20, 33}), c.OneOf({1, 2, 5}),
                       c.OneOf({2, 3})};
    const int64_t stride = c.OneOf({1, 2});
    const int64_t pad = c.OneOf({0, 1});
    Array values = Array::Of(c.In(dims, Layout::RowMajor(dims)));
    for (double& value : values.values) value = std::round(value * 30) + 60;
    return Call{MaxPool{.kernel = {2, 2}, .strides = {stride, stride}, .pads = {pad, pad}},
                {values.ToTensor(c.OneOf({DType::kI8, DType::kU8}), Layout::ChannelsLast(dims))}};
  });
}

TEST(Sweep, ReductionsAndTheirGradient) {
  Sweep({"reduce_sum", "reduce_mean", "reduce_sum_grad"}, [](Choices& c) {
    const Dims dims = c.Shape(c.OneOf({2, 3, 4}), {1, 3});
    Dims axes;
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (c.Either()) axes.push_back(axis);
    }
    const int64_t kind = c.Below(3);
    const Call call{kind == 0 ? Op(ReduceMean{axes, true}) : Op(ReduceSum{axes}),
                    {c.Permuted(dims)}};
    return kind == 2 ? GradientsOf(call, {0}, c) : call;
  });
}

TEST(Sweep, GlobalPooling) {
  Sweep({"global_avg_pool", "global_max_pool"}, [](Choices& c) {
    return Call{c.OneOf<Op>({GlobalAvgPool{}, GlobalMaxPool{}}),
                {c.Permuted(c.Shape(c.OneOf({3, 4}), {1, 3, 9}))}};
  });
}

TEST(Sweep, SoftmaxAndItsGradient) {
  Sweep({"softmax", "log_softmax"}, [](Choices& c) {
    const Dims dims = c.Shape(c.OneOf({1, 2, 3}), {1, 2, 9, 17});
    const int axis = c.Below(dims.size());
    const Call call{c.OneOf<Op>({Softmax{axis}, LogSoftmax{axis}}), {c.Permuted(dims)}};
    return c.Either() ? GradientsOf(call, {0}, c) : call;
  });
}

TEST(Sweep, ActivationsAndTheirGradients) {
  Sweep({"relu", "gelu", "tanh_grad", "swish_grad"}, [](Choices& c) {
    const Op op = c.OneOf<Op>({Relu{}, Gelu{}, Tanh{}, Swish{}});
    const Call call{op, {c.Permuted(c.Shape(c.Below(4), {1, 3, 17}))}};
    return c.Either() ? GradientsOf(call, {0}, c) : call;
  });
}

TEST(Sweep, Broadcasts) {
  Sweep({"sub", "max", "prelu", "prelu_grad"}, [](Choices& c) {
    const Dims dims =
        c.OneOf<Dims>({{17}, {3, 3}, {2, 9, 2}, {1, 3, 3, 1}, {3, 3, 3, 3}, {2, 17, 1, 5}});
    const Tensor full = c.Permuted(dims);
    const Tensor small = c.Anyhow(Broadcast(dims, c));
    const int64_t kind = c.Below(5);
    if (kind == 0) return Call{Sub{}, {small, full}};
    const Call call{kind == 1 ? Op(Sub{}) : kind == 2 ? Op(Max{}) : Op(Prelu{}), {full, small}};
    return kind == 4 ? GradientsOf(call, {0, 1}, c) : call;
  });
}

TEST(Sweep, NormsAndTheirGradients) {
  Sweep({"batch_norm", "batch_norm_training", "layer_norm", "layer_norm_grad"}, [](Choices& c) {
    // A large epsilon keeps the result well conditioned when a variance comes from few values.
    constexpr double kEpsilon = 0.1;
    const Dims dims = c.Shape(c.OneOf({2, 3, 4}), {1, 9});
    const int64_t kind = c.Below(5);
    const Dims vector = {kind < 3 ? dims[1] : dims.back()};
    Call call{kind == 0  ? Op(BatchNorm{kEpsilon})
              : kind < 3 ? Op(BatchNormTraining{kEpsilon})
                         : Op(LayerNorm{-1, kEpsilon}),
              {c.Permuted(dims), c.Anyhow(vector), c.Anyhow(vector)}};
    if (kind == 0) call.inputs.insert(call.inputs.end(), {c.Anyhow(vector), F32(Full(vector, 2))});
    return kind == 2 || kind == 4 ? GradientsOf(call, {0, 1, 2}, c) : call;
  });
}

TEST(Sweep, ConcatAndItsGradient) {
  Sweep({"concat", "concat_grad"}, [](Choices& c) {
    const Dims first = c.Shape(c.OneOf({1, 2, 3, 4}), {1, 3});
    const int axis = c.Below(first.size());
    Dims second = first;
    second[axis] = 2;
    const Call call{Concat{axis}, {c.Permuted(first), c.Anyhow(second)}};
    return c.Either() ? GradientsOf(call, {0, 1}, c) : call;
  });
}

TEST(Sweep, Reorder) {
  Sweep({"reorder"}, [](Choices& c) {
    const Format format =
        c.OneOf({Format::kRowMajor, Format::kChannelsLast, Format::kBlocked8, Format::kBlocked16});
    return Call{Reorder{format}, {c.Permuted(c.Shape(c.OneOf({2, 3, 4}), {1, 2, 9}))}};
  });
}

}  // namespace
}  // namespace oarlock::test
