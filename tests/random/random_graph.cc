// Generates seeded random graphs, with a bound on the rounding error of each output.

#include "oarlock/tests/random/random_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>
#include <vector>

namespace oarlock::test {
namespace {

using oarlock::internal::Concatenate;
using oarlock::internal::StrCat;

// A value of the graph, with its data. The generator runs each op as it adds it, so it can keep
// track of the largest magnitude and the rounding error, and keep both small.
struct Item {
  Value value;
  Tensor tensor;
  double largest = 0;
  double error = 0;

  const Dims& dims() const { return tensor.dims(); }
};

class Generator {
 public:
  Generator(uint32_t seed, bool large) : random_(seed), large_(large) {}

  RandomGraph Make() {
    Dims dims = {Pick({1, 1, 2}), Channels()};
    for (int rank = Pick({1, 2, 2, 2, 3}); rank > 0; --rank)
      dims.push_back(Between(1, dims.size() > 3 ? 4 : large_ ? 30 : 7));
    if (large_ && dims.size() == 3) dims[2] *= 20;
    items_.push_back(Leaf(dims, 2, /*constant=*/false));
    for (int steps = Between(3, 14); steps > 0; --steps) {
      const Item x = OneIn(6) ? Any() : items_.back();
      const Item y = Step(x);
      if (y.largest <= 2000 && y.tensor.size() <= most_elements()) items_.push_back(y);
    }
    Output(items_.back());
    while (OneIn(3)) Output(Any());
    return std::move(graph_);
  }

 private:
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool OneIn(int n) { return Between(1, n) == 1; }
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  int64_t most_elements() const { return large_ ? 100000 : 6000; }
  int Channels() {
    return large_ ? Pick({1, 3, 12, 24, 40, 64, 67, 100}) : Pick({1, 3, 4, 8, 16, 16, 17, 32});
  }
  Item Any() { return items_[random_() % items_.size()]; }
  void Output(const Item& item) {
    graph_.net.Out(item.value);
    graph_.bounds.push_back(item.error);
  }

  Item Place(const Array& array, DType dtype, bool constant) {
    const std::vector<NamedLayout> layouts = LayoutsFor(array.dims);
    const NamedLayout& layout = layouts[OneIn(2) ? 0 : random_() % layouts.size()];
    const Tensor tensor = array.ToTensor(dtype, layout.layout);
    Item item{constant ? graph_.net.Const(tensor) : graph_.net.In(tensor), tensor};
    for (const double value : array.values) item.largest = std::max(item.largest, std::abs(value));
    graph_.listing +=
        StrCat("%", item.value.id, " = ", constant ? "constant " : "input ", tensor.desc(), "\n");
    return item;
  }

  // Adds an input or a constant whose values are multiples of most / 4, from -most to most.
  Item Leaf(const Dims& dims, double most, bool constant) {
    return Place(Array::Generate(dims, [&](const Dims&) { return Between(-4, 4) * most / 4; }),
                 DType::kF32, constant);
  }
  Item Number(double value, DType dtype = DType::kF32) {
    return Place(Full({}, value), dtype, true);
  }

  // `gain` bounds how much the op magnifies the errors of its operands.
  Item Add(const Op& op, const std::vector<Item>& operands, double gain = 1, bool exact = true) {
    std::vector<Value> values;
    std::vector<Tensor> tensors;
    Item item;
    double inputs = 0;
    graph_.listing += StrCat(op, " of");
    for (const Item& operand : operands) {
      values.push_back(operand.value);
      tensors.push_back(operand.tensor);
      item.error += gain * operand.error;
      inputs = std::max(inputs, operand.largest);
      graph_.listing += StrCat(" %", operand.value.id);
    }
    item.value = graph_.net(op, values);
    item.tensor = eager_.CallMany(op, tensors)[0];
    graph_.listing += StrCat(" -> %", item.value.id, " ", item.dims(), "\n");
    for (const double value : Array::Of(item.tensor).values) {
      item.largest = std::max(item.largest, std::abs(value));
      exact = exact && std::fmod(value, 1.0 / 64) == 0;
    }
    if (!exact || item.error > 0) item.error += 4e-6 * (item.largest + gain * inputs + 1);
    return item;
  }

  Item Step(const Item& x) {
    const int rank = x.dims().size();
    if (large_ && OneIn(3)) return rank == 4 && !OneIn(4) ? Layers(x) : Attention(x);
    const int choice = Between(0, 15);
    if (choice < 4 && rank >= 3 && rank <= 5) return Convolution(x);
    if (choice < 5) return Product(x);
    if (choice < 8) return Unary(x);
    if (choice < 13) return Binary(x);
    return choice < 14 ? Requantized(x) : Moved(x);
  }

  Item Requantized(const Item& x) {
    if (x.error > 0) return x;  // Quantising would magnify the existing error.
    const DType dtype = Pick({DType::kU8, DType::kI8});
    const Item scale =
        Number(std::exp2(std::max(std::ceil(std::log2(x.largest + 1)) - Between(5, 8), -3.0)));
    const Item zero_point =
        Number(OneIn(2) ? 0 : Between(1, 20) + (dtype == DType::kU8 ? 100 : -10), dtype);
    return Add(Dequantize{}, {Add(Quantize{}, {x, scale, zero_point}), scale, zero_point});
  }

  Item Weights(const Dims& dims, int channel_axis, bool int8) {
    if (!int8) return Leaf(dims, 1, !OneIn(8));
    const int step = Pick({1, 2, 2, 4});
    const int most = Pick({3, 3, 31});
    const Item whole =
        Place(Array::Generate(dims, [&](const Dims&) { return step * Between(-most, most); }),
              DType::kI8, true);
    const Array scales = Array::Generate(OneIn(2) ? Dims{} : Dims{dims[channel_axis]},
                                         [&](const Dims&) { return Pick({0.125, 0.25}); });
    return Add(Dequantize{channel_axis}, {whole, Place(scales, DType::kF32, true)});
  }

  // Appends the ops that typically follow an int8 op in a quantised model.
  Item AfterInt8(Item y) {
    if (OneIn(2))
      y = Add(oarlock::Add{},
              {OneIn(2) ? y : Requantized(y), Requantized(Leaf(y.dims(), 8, false))});
    while (OneIn(2)) y = OneIn(2) ? Unary(y) : Binary(y);
    return OneIn(4) ? y : Requantized(y);
  }

  Item Convolution(Item x) {
    const bool int8 = !large_ && OneIn(3);
    if (int8) x = Requantized(x);
    const bool transposed = OneIn(3);
    const int rank = x.dims().size() - 2;
    const bool nhwc = OneIn(4);
    const int64_t channels = x.dims()[nhwc ? rank + 1 : 1];
    const int64_t groups = OneIn(4) ? channels : channels % 4 == 0 && OneIn(5) ? 4 : 1;
    const int64_t filters = groups == 1 ? Channels() : Pick<int64_t>({1, 2, channels / groups});
    Dims w = transposed ? Dims{channels, filters} : Dims{filters * groups, channels / groups};
    ConvTranspose op{.pads = Dims::Filled(2 * rank, 0),
                     .groups = groups,
                     .data_format = nhwc ? kNHWC : DataFormat::kNCHW};
    for (int i = 0; i < rank; ++i) {
      const int64_t size = x.dims()[i + (nhwc ? 1 : 2)];
      w.push_back(Between(1, rank == 3 ? 2 : rank == 1 && large_ ? 9 : 4));
      op.strides.push_back(Pick({1, 1, 2, 2, 3}));
      op.dilations.push_back(OneIn(6) ? 2 : 1);
      op.output_padding.push_back(OneIn(3) ? Between(0, static_cast<int>(op.strides[i]) - 1) : 0);
      const int64_t span = (w.back() - 1) * op.dilations[i] + 1;
      op.pads[i] = Between(0, static_cast<int>(span / 2));
      const int64_t end = Between(0, static_cast<int>(span - 1) / 2);
      op.pads[rank + i] = transposed ? end : std::max(end, span - size - op.pads[i]);
    }
    std::vector<Item> operands = {x, Weights(w, transposed ? 1 : 0, int8)};
    if (OneIn(2)) operands.push_back(Leaf({filters * groups}, 2, true));
    const Item y =
        Add(transposed
                ? Op(op)
                : Op(Conv{op.strides, op.pads, op.dilations, groups, op.auto_pad, op.data_format}),
            operands, operands[1].largest * std::sqrt(NumElements(w) / (filters * groups)) + 1,
            /*exact=*/!large_);
    return int8 && y.tensor.size() < most_elements() ? AfterInt8(y) : y;
  }

  // Appends convolutions with the windows that are common in networks, and so have special kernels.
  Item Layers(const Item& x) {
    const auto layer = [&](const Item& in, int64_t filters, int64_t groups, int64_t taps,
                           int64_t stride) {
      const Dims w = {filters, in.dims()[1] / groups, taps, taps};
      const Conv op{.strides = {stride, stride}, .pads = {taps / 2, taps / 2}, .groups = groups};
      const Item y = Add(op, {in, Leaf(w, 0.25, true), Leaf({filters}, 2, true)},
                         std::sqrt(w[1]) * taps / 4 + 1, /*exact=*/false);
      return OneIn(3) ? y : Unary(y);
    };
    if (OneIn(5)) {
      const ConvTranspose op{.strides = {2, 2},
                             .pads = {1, Between(0, 1), 1, 1},
                             .output_padding = {Between(0, 1), 0}};
      return Add(op, {x, Leaf({x.dims()[1], Channels(), 4, 4}, 0.25, true)},
                 std::sqrt(x.dims()[1]) / 2 + 1, /*exact=*/false);
    }
    if (OneIn(2)) return layer(x, Channels(), 1, 3, 1);
    const int64_t wide = 2 * std::min<int64_t>(x.dims()[1], 100) + Between(0, 9);
    return layer(layer(x, wide, 1, 1, 1), wide, wide, Pick({3, 3, 5, 7}), Pick({1, 2}));
  }

  Item Attention(const Item& x) {
    const int rank = x.dims().size();
    const int64_t length = Between(1, 40);
    const Dims batch = x.dims().Slice(0, rank - 2);
    const Item keys = Leaf(Concatenate(batch, {x.dims().back(), length}), 1, false);
    Item scores =
        Add(Mul{}, {Add(Matmul{}, {x, keys}, std::sqrt(x.dims().back()) + 1), Number(0.125)});
    if (OneIn(2)) scores = Add(oarlock::Add{}, {scores, Leaf({length}, 4, OneIn(2))});
    const Item values = Leaf(Concatenate(batch, {length, Between(1, 30)}), 2, false);
    return Add(Matmul{}, {Add(Softmax{}, {scores}, 2, false), values}, 2);
  }

  Item Product(Item x) {
    const bool int8 = !large_ && OneIn(3);
    if (int8) x = Requantized(x);
    const int rank = x.dims().size();
    const Dims dims =
        Concatenate(OneIn(4) ? x.dims().Slice(0, rank - 2) : Dims{}, {x.dims().back(), Channels()});
    const Item w = Weights(dims, dims.size() - 1, int8);
    const Item y = Add(Matmul{}, {x, w}, w.largest * std::sqrt(x.dims().back()) + 1);
    return int8 ? AfterInt8(y) : y;
  }

  Item Unary(const Item& x) {
    if (OneIn(5))
      return Add(Pick<Op>({Tanh{}, Sigmoid{}, Gelu{}, Swish{}, HardSwish{}, Elu{}, Softplus{}}),
                 {x}, 1.5, false);
    if (OneIn(10) && x.error == 0) return Add(Round{}, {x});
    return Add(Pick<Op>({Relu{}, Relu{}, Relu6{}, Abs{}, LeakyRelu{0.25}, Clip{-3, 20}, Scale{0.5},
                         Scale{-1, 2}}),
               {x});
  }

  Item Binary(const Item& x) {
    Dims dims = x.dims();
    // The other operand is whole, a vector along axis 1 or the last axis, a scalar, or any
    // broadcast.
    const int kind = Between(0, 4);
    for (int axis = 0; axis < dims.size(); ++axis) {
      if (!std::array{true, axis == 1, axis == dims.size() - 1, false, OneIn(2)}[kind])
        dims[axis] = 1;
    }
    if (kind == 4 && x.dims()[0] == 1 && OneIn(2)) dims[0] = 2;
    if (OneIn(12))
      return Add(Div{},
                 {x, Place(Array::Generate(dims, [&](const Dims&) { return Pick({-4, 2, 1}); }),
                           DType::kF32, OneIn(2))});
    if (OneIn(20)) return Add(Div{}, {Leaf(dims, 2, true), Add(Clip{1, 9}, {x})}, 2, false);
    Item other = Any();
    if (other.dims() != x.dims() || OneIn(3)) other = Leaf(dims, 2, !OneIn(3));
    const double gain = std::max({x.largest, other.largest, 1.0});
    if (OneIn(5) && other.dims()[0] <= x.dims()[0])
      return Add(Prelu{}, {x, other}, gain, other.largest <= 64);
    const Op op = Pick<Op>({oarlock::Add{}, oarlock::Add{}, Sub{}, Mul{}, Min{}, Max{}});
    return Add(op, OneIn(2) ? std::vector{x, other} : std::vector{other, x},
               op.name() == "mul" ? gain : 1);
  }

  Item Moved(const Item& x) {
    const int rank = x.dims().size();
    const Dims c = {x.dims()[1]};
    Dims perm = Dims::Iota(rank);
    std::vector<int64_t> pads(2 * static_cast<size_t>(rank));
    switch (Between(0, 6)) {
      case 0:
        for (int axis = 1; axis < rank; ++axis) std::swap(perm[axis], perm[Between(1, axis)]);
        return Add(Transpose{perm}, {x});
      case 1:
        return Add(Reshape{OneIn(2) ? Dims{0, 0, -1} : Dims{0, -1, 1, x.dims().back()}}, {x});
      case 2:
        return Add(Concat{Between(0, rank - 1)}, {x, x});
      case 3:
        for (int i = 0; i < 2; ++i) pads[Between(0, 1) * rank + Between(1, rank - 1)] = 1;
        return Add(Pad{pads, Pick({PadMode::kConstant, PadMode::kConstant, PadMode::kEdge})}, {x});
      case 4:
        return Add(BatchNorm{0},
                   {x, Leaf(c, 2, true), Leaf(c, 2, true), Leaf(c, 2, true),
                    Place(Full(c, 4), DType::kF32, true)},
                   1, false);
      case 5:
        return Add(MaxPool{.kernel = Dims::Filled(rank - 2, 2), .pads = Dims::Filled(rank - 2, 1)},
                   {x});
      default:
        return Add(Reorder{Pick({Format::kChannelsLast, Format::kBlocked8, Format::kBlocked16})},
                   {x});
    }
  }

  std::mt19937 random_;
  bool large_;
  Eager eager_{DefaultRegistry(), Untuned({.use_onednn = false, .plan_cache_capacity = 0})};
  RandomGraph graph_;
  std::vector<Item> items_;
};

}  // namespace

RandomGraph MakeRandomGraph(uint32_t seed, bool large) { return Generator(seed, large).Make(); }

}  // namespace oarlock::test
