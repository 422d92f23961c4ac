// Builds the demo network: a strided convolution, a depthwise residual block and a classifier.

#include "oarlock/tools/cli/demo.h"

#include "oarlock/framework/ops/ops.h"
#include "oarlock/tools/cli/inputs.h"

namespace oarlock::cli {

Program DemoProgram() {
  constexpr DataFormat kNHWC = DataFormat::kNHWC;
  Program p;
  uint32_t seed = 100;
  const auto weights = [&](const Dims& dims) {
    return p.Constant(SeededTensor({DType::kF32, dims}, ++seed));
  };

  Value x =
      p.Input({.name = "image", .dims = Dims{-1, 32, 32, 3}, .symbols = {"batch", "", "", ""}});
  x = p.Add(Conv{.strides = {2, 2}, .pads = {1, 1}, .data_format = kNHWC},
            {x, weights({16, 3, 3, 3}), weights({16})}, "stem");
  x = p.Add(Relu{}, {x}, "stem_relu");
  x = p.Add(MaxPool{.kernel = {2, 2}, .strides = {2, 2}, .data_format = kNHWC}, {x}, "pooled");
  Value y = p.Add(Conv{.pads = {1, 1}, .groups = 16, .data_format = kNHWC},
                  {x, weights({16, 1, 3, 3})}, "depthwise");
  y = p.Add(HardSwish{}, {y}, "depthwise_act");
  y = p.Add(Mul{}, {y, weights({16})}, "scaled");
  x = p.Add(Add{}, {x, y}, "residual");
  x = p.Add(Flatten{}, {p.Add(GlobalAvgPool{kNHWC}, {x}, "features")});
  x = p.Add(Matmul{}, {x, weights({16, 10})}, "logits");
  p.Output("probabilities", p.Add(Softmax{}, {x}, "probabilities"));
  return p;
}

}  // namespace oarlock::cli
