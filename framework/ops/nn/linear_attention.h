// Attention that keeps a matrix for each head, in place of all the past keys and values.

#ifndef OARLOCK_FRAMEWORK_OPS_NN_LINEAR_ATTENTION_H_
#define OARLOCK_FRAMEWORK_OPS_NN_LINEAR_ATTENTION_H_

#include <string_view>
#include <vector>

#include "oarlock/framework/core/op.h"
#include "oarlock/framework/ops/family.h"

namespace oarlock::internal {

// For each step and head, this updates a state S of [key size, value size], and reads it:
//
//   S = decay * S, with a factor for each row
//   u = beta * (value - key S) under the delta rule, and otherwise the value
//   S = S + outer(key, u)
//   y = query S
//
// Neighbouring heads of the queries may share one state. The inputs and outputs are:
//
//   queries      [N, steps, query heads, key size]
//   keys, decay  [N, steps, heads, key size]
//   values       [N, steps, heads, value size]
//   beta         [N, steps, heads]
//   state        [N, heads, key size, value size], which is the first S and, as an output, the last
//   y            [N, steps, query heads, value size]
//   trajectory   [N, steps, heads, key size, value size], or no steps unless it is asked for
struct LinearAttention {
  static constexpr std::string_view kName = "linear_attention";
  static constexpr Arity kArity = {6, 6, 3};
  enum Input : uint8_t { kQueries, kKeys, kValues, kState, kDecay, kBeta };
  bool delta_rule = false;
  bool gives_trajectory = false;

  void Attributes(AttributeVisitor& v) {
    v("delta_rule", delta_rule);
    v("gives_trajectory", gives_trajectory);
  }

  std::vector<TensorType> Infer(const Inputs& in) const {
    RequireSameDType(in);
    const Dims& q = in[kQueries].dims;
    const Dims& s = in[kState].dims;
    OARLOCK_ENFORCE(q.size() == 4 && s.size() == 4 && q[0] == s[0] && q[3] == s[2] && s[1] > 0 &&
                        q[2] % s[1] == 0,
                    "the state ", s, " does not fit the queries ", q);
    const Dims heads = {q[0], q[1], s[1]};
    const Dims keys = Concatenate(heads, {s[2]});
    OARLOCK_ENFORCE(in[kKeys].dims == keys && in[kDecay].dims == keys &&
                        in[kValues].dims == Concatenate(heads, {s[3]}) && in[kBeta].dims == heads,
                    "the keys, values, decay and beta must fit the state ", s, " and ", q[1],
                    " steps");
    const DType dtype = in[0].dtype;
    return {{dtype, {q[0], q[1], q[2], s[3]}},
            in[kState],
            {dtype, {q[0], gives_trajectory ? q[1] : 0, s[1], s[2], s[3]}}};
  }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_OPS_NN_LINEAR_ATTENTION_H_
