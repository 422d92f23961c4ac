// Trains a small CNN to tell four shapes apart in noisy pictures, once in NCHW and once in NHWC.

#include <gflags/gflags.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <iostream>
#include <random>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/runtime/eager.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/platform/flags.h"

namespace {

using namespace oarlock;

constexpr int64_t kSide = 20;
constexpr int64_t kColours = 3;
constexpr int64_t kClasses = 4;
constexpr std::array<int64_t, 4> kWidths = {kColours, 16, 32, 32};
constexpr int kSteps = 300;
constexpr int64_t kBatch = 32;
constexpr int64_t kHeldOut = 2000;
constexpr double kMomentum = 0.9;
// The program fails unless both layouts reach this accuracy.
constexpr double kGoal = 0.95;

// Returns whether a point lies on a shape centred on the origin. Labels 0 to 3 are a ring, a square
// frame, a plus and a cross.
bool IsOnShape(int64_t label, double row, double column, double radius) {
  const double far = std::max(std::abs(row), std::abs(column));
  const double near = std::min(std::abs(row), std::abs(column));
  if (label < 2) return std::abs((label == 0 ? std::hypot(row, column) : far) - radius) < 0.7;
  return far < radius && (label == 2 ? near : far - near) < 0.8;
}

// Returns a batch of pictures and their labels. Each shape has a random place, size and colour.
std::vector<Tensor> Draw(int64_t count, DataFormat format, std::mt19937& random) {
  const bool first = format == DataFormat::kNCHW;
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  std::normal_distribution<float> noise(0, 0.3);
  std::vector<float> pixels(count * kColours * kSide * kSide);
  std::vector<int64_t> labels(count);
  for (int64_t n = 0; n < count; ++n) {
    labels[n] = static_cast<int64_t>(random() % kClasses);
    const double radius = between(3.5, 6);
    const double top = between(radius, kSide - 1 - radius);
    const double left = between(radius, kSide - 1 - radius);
    for (int64_t colour = 0; colour < kColours; ++colour) {
      const auto ink = static_cast<float>(between(0.4, 1));
      for (int i = 0; i < kSide * kSide; ++i) {
        const auto [row, column] = std::div(i, int{kSide});
        const int64_t at = first ? colour * kSide * kSide + i : i * kColours + colour;
        pixels[n * kColours * kSide * kSide + at] =
            noise(random) + (IsOnShape(labels[n], row - top, column - left, radius) ? ink : 0);
      }
    }
  }
  return {Tensor::FromVector(
              first ? Dims{count, kColours, kSide, kSide} : Dims{count, kSide, kSide, kColours},
              pixels),
          Tensor::FromVector({count}, labels)};
}

// Builds the CNN for training or for evaluation. Its program takes the pictures, the labels, and
// then the tensors of `state`, which are the parameters and the batch norms' running statistics.
struct Network {
  Network(DataFormat format, bool training) {
    Value x = program.Input({"pictures"});
    const Value labels = program.Input({"labels", DType::kI64});
    for (size_t i = 1; i < kWidths.size(); ++i) {
      const Dims channels = {kWidths[i]};
      const Value weights = Parameter({kWidths[i], kWidths[i - 1], 3, 3}, 0,
                                      std::sqrt(2.0 / 9 / static_cast<double>(kWidths[i - 1])));
      x = program.Add(Conv{.pads = {1, 1}, .data_format = format}, {x, weights});
      const Value scale = Parameter(channels, 1);
      const Value bias = Parameter(channels, 0);
      const Value mean = State(channels, 0);
      const Value variance = State(channels, 1);
      if (training) {
        const std::vector<Value> out =
            program.AddMany(BatchNormTraining{.data_format = format}, {x, scale, bias});
        x = out[0];
        averages.insert(averages.end(), {{state.size() - 2, out[1]}, {state.size() - 1, out[2]}});
      } else {
        x = program.Add(BatchNorm{.data_format = format}, {x, scale, bias, mean, variance});
      }
      x = program.Add(Relu{}, {x});
      const MaxPool halve{.kernel = {2, 2}, .strides = {2, 2}, .data_format = format};
      x = program.Add(i + 1 < kWidths.size() ? Op(halve) : Op(GlobalAvgPool{format}), {x});
    }
    x = program.Add(Matmul{},
                    {program.Add(Flatten{}, {x}), Parameter({kWidths.back(), kClasses}, 0, 0.1)});
    x = program.Add(Add{}, {x, Parameter({kClasses}, 0)});
    const Value each =
        training
            ? program.Add(SoftmaxCrossEntropy{}, {x, labels})
            : program.Add(Cast{}, {program.Add(Equal{}, {program.Add(ArgMax{1}, {x}), labels})});
    score = program.Add(ReduceMean{}, {each});
    program.Output(training ? "loss" : "accuracy", score);
  }

  // Adds a tensor of normally distributed values to `state`, and returns the input that takes it.
  Value State(const Dims& dims, double mean, double deviation = 0) {
    std::vector<float> values(NumElements(dims));
    for (float& value : values) value = static_cast<float>(mean + deviation * normal(random));
    state.push_back(Tensor::FromVector(dims, values));
    return program.Input({.dims = dims});
  }

  // Adds a tensor to `state` that gradient descent updates.
  Value Parameter(const Dims& dims, double mean, double deviation = 0) {
    trained.push_back(state.size());
    return parameters.emplace_back(State(dims, mean, deviation));
  }

  std::mt19937 random{1};
  std::normal_distribution<double> normal;
  Program program;
  Value score;
  std::vector<Tensor> state;
  std::vector<Value> parameters;
  std::vector<size_t> trained;  // This has the index in `state` of each parameter.
  // Each pair is the index in `state` of a running average, and the batch statistic that it
  // follows.
  std::vector<std::pair<size_t, Value>> averages;
};

// Trains by SGD with momentum, and returns the accuracy on pictures that the network has not seen.
double Train(DataFormat format, const Options& options) {
  Network net(format, /*training=*/true);
  for (const Value gradient : AppendBackward(net.program, net.score, net.parameters))
    net.program.Output("gradient", gradient);
  for (const auto& [place, statistic] : net.averages) net.program.Output("statistic", statistic);

  const Session session(net.program, DefaultRegistry(), options);
  const Eager eager(DefaultRegistry(), options);
  const auto run = [&](const Session& which, std::vector<Tensor> inputs) {
    inputs.insert(inputs.end(), net.state.begin(), net.state.end());
    return which.Run(inputs);
  };
  // This computes target = keep * target + take * other, in place.
  const auto mix = [&](Tensor& target, double keep, const Tensor& other, double take) {
    eager.CallInto(target, Add{}, eager.Call(Scale{keep}, target), eager.Call(Scale{take}, other));
  };

  std::mt19937 random(2);
  std::vector<Tensor> velocities;
  velocities.reserve(net.trained.size());
  for (const size_t place : net.trained)
    velocities.push_back(eager.Call(Scale{0}, net.state[place]));
  for (int step = 0; step < kSteps; ++step) {
    const std::vector<Tensor> outputs = run(session, Draw(kBatch, format, random));
    if (step % 100 == 0)
      std::cout << "  step " << step << ": loss " << outputs[0].data<float>()[0] << "\n";
    auto next = outputs.begin() + 1;
    for (size_t i = 0; i < velocities.size(); ++i) {
      mix(velocities[i], kMomentum, *next++, 1);
      mix(net.state[net.trained[i]], 1, velocities[i], -0.1 * (kSteps - step) / kSteps);
    }
    for (const auto& [place, statistic] : net.averages)
      mix(net.state[place], kMomentum, *next++, 1 - kMomentum);
  }
  const Session evaluation(Network(format, /*training=*/false).program, DefaultRegistry(), options);
  return run(evaluation, Draw(kHeldOut, format, random))[0].data<float>()[0];
}

}  // namespace

int main(int argc, char** argv) try {
  gflags::ParseCommandLineFlags(&argc, &argv, /*remove_flags=*/true);
  bool reached = true;
  for (const DataFormat format : {DataFormat::kNCHW, DataFormat::kNHWC}) {
    std::cout << (format == DataFormat::kNCHW ? "NCHW" : "NHWC") << "\n";
    const double accuracy = Train(format, OptionsFromFlags());
    std::cout << "  " << 100 * accuracy << "% of " << kHeldOut << " new pictures are right\n";
    reached = reached && accuracy >= kGoal;
  }
  return reached ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "train: " << error.what() << "\n";
  return 1;
}
