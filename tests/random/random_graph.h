#ifndef OARLOCK_TESTS_RANDOM_RANDOM_GRAPH_H_
#define OARLOCK_TESTS_RANDOM_RANDOM_GRAPH_H_

#include <string>
#include <vector>

#include "oarlock/tests/support/support.h"

namespace oarlock::test {

// A graph of convolutions, matmuls, chains, broadcasts, views and int8, on inputs in any layout.
struct RandomGraph {
  Net net;
  // For each output, how far rounding may move it. Most are sums of small dyadic numbers, and get
  // 0.
  std::vector<double> bounds;
  std::string listing;
};
// A `large` one has tensors of a size that the tuned kernels take, and no int8.
RandomGraph MakeRandomGraph(uint32_t seed, bool large);

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_RANDOM_RANDOM_GRAPH_H_
