// Tests the recurrent op against a cell that is written out unit by unit.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

using oarlock::internal::Cell;
using oarlock::internal::Direction;
using oarlock::internal::Recurrent;

// It knows only the usual functions. tests/cli/onnx_loops_test.py has the others.
Arrays NaiveRecurrent(const Recurrent& op, const Arrays& in) {
  const auto& x = in[0];
  const int64_t steps = x.dims[0];
  const int64_t units = in[2].dims[2];
  Arrays out = {Array::Zeros({steps, op.directions(), x.dims[1], units}), in[4], in[5]};
  const auto clipped = [&](double v) { return op.clip > 0 ? std::clamp(v, -op.clip, op.clip) : v; };
  const auto sigmoid = [&](double v) { return 1 / (1 + std::exp(-clipped(v))); };
  ForEachIndex({op.directions(), x.dims[1], steps}, [&](const Dims& at) {
    const int64_t d = at[0];
    const int64_t n = at[1];
    const int64_t t = d == 1 || op.direction == Direction::kReverse ? steps - 1 - at[2] : at[2];
    if (std::ssize(in) > op.lengths_input() && static_cast<double>(t) >= in.back()({n})) return;
    std::vector<double> h(units);
    for (int64_t u = 0; u < units; ++u) h[u] = out[1]({d, n, u});
    const auto from_x = [&](int gate, int64_t u) {
      double sum = in[3]({d, gate * units + u});
      for (int64_t k = 0; k < x.dims[2]; ++k) sum += in[1]({d, gate * units + u, k}) * x({t, n, k});
      return sum;
    };
    const auto from = [&](const std::vector<double>& state, int gate, int64_t u) {
      double sum = in[3]({d, (op.gates() + gate) * units + u});
      for (int64_t k = 0; k < units; ++k) sum += in[2]({d, gate * units + u, k}) * state[k];
      return sum;
    };
    const auto both = [&](int gate, int64_t u) { return from_x(gate, u) + from(h, gate, u); };
    std::vector<double> reset = h;
    for (int64_t u = 0; op.cell == Cell::kGru && u < units; ++u) reset[u] *= sigmoid(both(1, u));
    for (int64_t u = 0; u < units; ++u) {
      double& next = out[1]({d, n, u});
      double& c = out[2]({d, n, u});
      const auto peeped = [&](int gate) {
        return sigmoid(both(gate, u) + (op.has_peepholes ? in[6]({d, gate * units + u}) * c : 0));
      };
      if (op.cell == Cell::kRnn) {
        next = std::tanh(clipped(both(0, u)));
      } else if (op.cell == Cell::kGru) {
        const double past =
            op.linear_before_reset ? sigmoid(both(1, u)) * from(h, 2, u) : from(reset, 2, u);
        const double update = sigmoid(both(0, u));
        next = (1 - update) * std::tanh(clipped(from_x(2, u) + past)) + update * h[u];
      } else {
        c = (op.couples_gates ? 1 - peeped(0) : peeped(2)) * c +
            peeped(0) * std::tanh(clipped(both(3, u)));
        next = peeped(1) * std::tanh(c);
      }
      out[0]({t, d, n, u}) = next;
    }
  });
  return out;
}

std::vector<Dims> RecurrentShapes(const Recurrent& op, const Dims& x, int64_t units) {
  const int64_t d = op.directions();
  const int64_t rows = op.gates() * units;
  std::vector<Dims> shapes = {
      x, {d, rows, x[2]}, {d, rows, units}, {d, 2 * rows}, {d, x[1], units}, {d, x[1], units}};
  if (op.has_peepholes) shapes.push_back({d, 3 * units});
  return shapes;
}

OARLOCK_OP_TESTS(RecurrentCells, test) {
  const auto record = [&](const Recurrent& op, const char* kernel) -> OpTest& {
    OpTest& one = test(op).Range(1, -0.5, 0.5).Range(2, -0.3, 0.3).Range(3, -1, 1).Range(4, -1, 1);
    if (kernel != nullptr) one.ForKernel(kernel);
    return one.ReferenceMany([op](const Arrays& in) { return NaiveRecurrent(op, in); });
  };
  for (const Recurrent& op : {Recurrent{Cell::kLstm, Direction::kBidirectional},
                              Recurrent{Cell::kRnn, Direction::kReverse}, Recurrent{Cell::kGru},
                              Recurrent{.cell = Cell::kGru,
                                        .direction = Direction::kBidirectional,
                                        .linear_before_reset = true}}) {
    record(op, nullptr)
        .Case(RecurrentShapes(op, {3, 2, 5}, 9))
        .Case(RecurrentShapes(op, {1, 1, 1}, 1));
  }
  // The inputs of these are projected in more than one chunk.
  const Recurrent reverse{Cell::kLstm, Direction::kReverse};
  record(reverse, "packed_cells").Case(RecurrentShapes(reverse, {21, 10, 2}, 2));

  for (const Recurrent& op :
       {Recurrent{.direction = Direction::kBidirectional, .clip = 0.8, .has_peepholes = true},
        Recurrent{.couples_gates = true},
        Recurrent{.cell = Cell::kGru, .direction = Direction::kReverse, .clip = 1}}) {
    std::vector<Dims> shapes = RecurrentShapes(op, {4, 3, 2}, 3);
    shapes.push_back({3});
    record(op, nullptr)
        .Case(shapes)
        .InputDType(op.lengths_input(), DType::kI32)
        .Adjust([](Arrays& in) { in.back().values = {4, 0, 2}; })
        .MayDecline(kOnednnBackend);
  }
}

TEST(RecurrentGradients, ComeFromUnrolling) {
  const Recurrent op{.direction = Direction::kBidirectional, .has_peepholes = true};
  Arrays in;
  Net net;
  std::vector<Value> inputs;
  for (const Dims& dims : RecurrentShapes(op, {3, 2, 2}, 2))
    inputs.push_back(net.In(in.emplace_back(Random(dims, in.size()))));
  const Value loss = net(ReduceSum{}, {net.program.AddMany(op, inputs)[0]});
  net.Out(AppendBackward(net.program, loss, {inputs[Recurrent::kWeights]})[0]);

  const auto loss_at = [&](const Dims& index, double step) {
    Arrays moved = in;
    moved[Recurrent::kWeights](index) += step;
    const Array y = NaiveRecurrent(op, moved)[0];
    return std::accumulate(y.values.begin(), y.values.end(), 0.0);
  };
  EXPECT_TRUE(Holds(net.Run()[0], Array::Generate(in[Recurrent::kWeights].dims, [&](const Dims& i) {
                      return (loss_at(i, 1e-5) - loss_at(i, -1e-5)) / 2e-5;
                    })));
}

}  // namespace
}  // namespace oarlock::test
