// Measures how planning scales, from the first run of graphs of 2,000 and 20,000 nodes. Their
// tensors are tiny, so nearly all of that time is planning.

#include <algorithm>
#include <functional>
#include <iostream>
#include <vector>

#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/tools/cli/inputs.h"
#include "oarlock/tools/cli/timing.h"

namespace oarlock {
namespace {

const TensorType kInput{DType::kF32, {1, 8, 4, 4}};

// A Block appends four nodes after x, and may read any earlier value in `past`.
using Block = std::function<Value(Program&, Value x, const std::vector<Value>& past)>;

Program Chain(const Block& block, int nodes) {
  Program p;
  std::vector<Value> past = {p.Input({.name = "x"})};
  for (int n = 0; n < nodes; n += 4) past.push_back(block(p, past.back(), past));
  p.Output("y", past.back());
  return p;
}

void Compare(const char* name, const Block& block) {
  const std::vector<Tensor> inputs = {cli::SeededTensor(kInput, 1)};
  std::vector<std::array<double, 3>> rounds(5);
  for (auto& [ratio, small, large] : rounds) {
    for (const int nodes : {2000, 20000}) {
      const Session session(Chain(block, nodes), DefaultRegistry());
      (nodes == 2000 ? small : large) = cli::Seconds([&] { session.Run(inputs); });
    }
    ratio = large / small;
  }
  std::ranges::sort(rounds);
  const auto [ratio, small, large] = rounds[2];
  std::cout << name << ": " << small * 1e3 << " ms for 2,000 nodes, " << large * 1e3
            << " ms for 20,000, " << ratio << " times\n";
}

void CompareAll() {
  const auto weights = [](Program& p, const Dims& dims) {
    return p.Constant(cli::SeededTensor({DType::kF32, dims}, 2));
  };
  Compare("residual convolutions", [&](Program& p, Value x, const std::vector<Value>&) {
    const Value conv = p.Add(Conv{.pads = {1, 1}}, {x, weights(p, {8, 8, 3, 3})});
    return p.Add(Tanh{}, {p.Add(Add{}, {p.Add(Mul{}, {conv, weights(p, {8, 1, 1})}), x})});
  });
  Compare("one elementwise chain", [](Program& p, Value x, const std::vector<Value>&) {
    return p.Add(Tanh{}, {p.Add(Scale{2}, {p.Add(Abs{}, {p.Add(Sigmoid{}, {x})})})});
  });
  Compare("long skips and many outputs", [](Program& p, Value x, const std::vector<Value>& past) {
    const Value turned = p.Add(Transpose{{0, 1, 3, 2}}, {p.Add(Softmax{}, {x})});
    p.Output("tap", turned);
    return p.Add(Tanh{}, {p.Add(Add{}, {turned, past[past.size() / 2]})});
  });
}

}  // namespace
}  // namespace oarlock

int main() try {
  oarlock::CompareAll();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
