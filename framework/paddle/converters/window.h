// Reads the window of a convolution or a pool.

#ifndef OARLOCK_FRAMEWORK_PADDLE_CONVERTERS_WINDOW_H_
#define OARLOCK_FRAMEWORK_PADDLE_CONVERTERS_WINDOW_H_

#include <string>

#include "oarlock/framework/onnx/converters/node.h"

namespace oarlock::internal::paddle {

// Paddle has one pad for each axis, or the start and the end of one axis after another.
inline Dims PadsOf(const ImportedNode& n) {
  const Dims given = n.Get<Dims>("paddings");
  if (given.size() != 2 * (n.rank() - 2)) return given;
  Dims pads;
  for (const int side : {0, 1}) {
    for (int i = side; i < given.size(); i += 2) pads.push_back(given[i]);
  }
  return pads;
}

template <class T>
T Windowed(const ImportedNode& n) {
  T op = Op(T{})
             .With({{"auto_pad", n.Get<std::string>("padding_algorithm", "EXPLICIT")}})
             .template As<T>();
  op.strides = n.Get<Dims>("strides");
  op.pads = PadsOf(n);
  op.dilations = n.Get<Dims>("dilations");
  if constexpr (requires { op.groups; }) op.groups = n.Get<int64_t>("groups", 1);
  return op;
}

}  // namespace oarlock::internal::paddle

#endif  // OARLOCK_FRAMEWORK_PADDLE_CONVERTERS_WINDOW_H_
