// Declares the generator of random test graphs.

#ifndef OARLOCK_TESTS_RANDOM_RANDOM_GRAPH_H_
#define OARLOCK_TESTS_RANDOM_RANDOM_GRAPH_H_

#include <string>
#include <vector>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {

// A graph of convolutions, matmuls, chains, broadcasts, views and int8, on inputs in any layout.
struct RandomGraph {
  Net net;
  // This says how far rounding may move each output. Most outputs are exact sums of small dyadic
  // numbers, and so have the bound 0.
  std::vector<double> bounds;
  std::string listing;
};
// A `large` graph has tensors that are big enough for the tuned kernels, and no int8.
RandomGraph MakeRandomGraph(uint32_t seed, bool large);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_RANDOM_RANDOM_GRAPH_H_
