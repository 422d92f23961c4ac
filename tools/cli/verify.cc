// Implements `run --verify`, which compares a run with the plain native kernels step by step.

#include "oarlock/tools/cli/verify.h"

#include <algorithm>
#include <cmath>

#include <iostream>
#include <string>
#include <unordered_map>

#include "oarlock/kernels/backend_names.h"
#include "oarlock/layout/copy.h"
#include "oarlock/tools/cli/difference.h"

namespace oarlock::cli {
namespace {

using internal::Quoted;
using internal::StrCat;

// The tolerance is relative to the largest finite value in the native tensor.
constexpr double kTolerance = 1e-4;

// Describes where a row-major tensor first differs from the native result, or returns "". Integers
// that were `rounded` from floats may differ by one, since a value near a tie can round either way.
std::string DifferenceFromNative(const Tensor& got, const Tensor& native, bool rounded = false) {
  double largest = 0;
  for (const double value : internal::ToDoubles(native)) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  // The absolute tolerance has a floor, because oneDNN flushes results near the smallest float to
  // 0.
  const Tolerance tolerance{HalfEpsilon(got.dtype()), std::max(kTolerance * largest, 1e-37),
                            rounded ? 1 : 0};
  return Difference(got, native, tolerance, "native");
}

// Replaces a step's result with the native one. Later steps then read the same data in both runs,
// so that neither a rounded tie nor a random draw spreads through the rest of the model.
void Overwrite(Tensor target, const Tensor& source) {
  internal::LayoutCopy(source.desc(), target.layout(), SizeOf(source.dtype()))(
      source.raw(), target.mutable_raw());
}

}  // namespace

bool Verify(const Program& program, const std::shared_ptr<const Registry>& registry,
            const Options& options, const std::vector<Tensor>& inputs) {
  Options native = options;
  native.use_onednn = false;
  native.kernels_off.emplace_back(kTunedBackend);
  // Only fusion is turned off. The other passes stay, so that values have the same names in both
  // runs.
  native.passes_off.emplace_back("patterns");
  std::unordered_map<std::string, Tensor> expected;
  const std::vector<Tensor> native_outputs =
      Session(program, registry, native)
          .Run(inputs, [&](const StepInfo& step, std::span<const Tensor> outputs, double) {
            if (step.op == "reorder") return;
            expected[step.name] = outputs[0].CopyTo(Layout::RowMajor(outputs[0].dims()));
          });

  // The "rounding" pattern fuses a quantise and a dequantise into a float step. A tie that rounds
  // the other way in such a step could not be told from a wrong result, so the pattern is off.
  Options checked = options;
  checked.passes_off.emplace_back("rounding");
  std::string fault;
  int index = 0;
  int compared = 0;
  const std::vector<Tensor> outputs =
      Session(program, registry, checked)
          .Run(inputs, [&](const StepInfo& step, std::span<const Tensor> results, double) {
            const auto found = expected.find(step.name);
            if (fault.empty() && found != expected.end() &&
                found->second.desc().type() == results[0].desc().type()) {
              ++compared;
              const bool quantizes = internal::Is8Bit(results[0].dtype()) &&
                                     (step.op == "quantize" || step.op.starts_with("int8_"));
              if (step.op.starts_with("random_")) Overwrite(results[0], found->second);
              const std::string difference =
                  DifferenceFromNative(results[0].ToRowMajor(), found->second, quantizes);
              if (quantizes) Overwrite(results[0], found->second);
              if (!difference.empty()) {
                fault = StrCat("the first step that differs is ", index, ", ", step.op, " ",
                               Quoted(step.name), " on ", step.backend, "/", step.kernel, ": ",
                               difference);
              }
            }
            ++index;
          });
  for (size_t i = 0; i < outputs.size() && fault.empty(); ++i) {
    const std::string difference = DifferenceFromNative(outputs[i], native_outputs[i]);
    if (!difference.empty()) {
      fault = StrCat("output ", Quoted(program.output_names()[i]), " differs: ", difference);
    }
  }
  std::cout << (fault.empty() ? StrCat("verify: ok, ", compared,
                                       " steps and the outputs match the native path")
                              : "verify: FAILED, " + fault)
            << "\n";
  return fault.empty();
}

}  // namespace oarlock::cli
