#include "oarlock/framework/runtime/constant_folder.h"

#include <string>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/passes/optimize.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

// A result with more elements than this, and than its inputs, is left to each run. Else every plan
// would hold a mask or a broadcast of its own.
constexpr int64_t kMostGrowth = 1 << 14;

Tensor RunOnce(const Op& op, const Contract& contract, const std::vector<Tensor>& inputs,
               const TensorType& output) {
  KernelFrame frame{.op = &op,
                    .outputs = {Tensor::Empty(output.dtype, output.dims, contract.outputs[0])}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Layout& layout = contract.inputs[i];
    Tensor input = Equivalent(inputs[i].desc(), layout)
                       ? TensorAccess::View(inputs[i], {inputs[i].desc().type(), layout})
                       : inputs[i].CopyTo(layout);
    if (const std::optional<Packing>& packing = contract.packings[i]) {
      Tensor packed = Tensor::Empty(DType::kU8, {packing->bytes});
      packing->pack(input, packed.mutable_raw());
      input = packed;
    }
    frame.inputs.push_back(input);
  }
  if (contract.is_view) return TensorAccess::View(frame.inputs[0], {output, contract.outputs[0]});
  const std::shared_ptr<std::byte> scratch = Allocate(contract.scratch_bytes);
  frame.scratch = scratch.get();
  ExecutionContext context(frame);
  contract.run(context);
  return frame.outputs[0];
}

}  // namespace

ConstantFolder::ConstantFolder(const Planning& planning)
    : planning_(planning), options_(planning.options) {
  options_.use_onednn = false;
}

Evaluator ConstantFolder::evaluator() {
  if (!PassIsOn(options_, kFoldConstants)) return {};
  return [this](const Op& op, const std::vector<Tensor>& inputs, const TensorType& output) {
    try {
      return Evaluate(op, inputs, output);
    } catch (const Error&) {
      return Tensor();  // If the value is needed, the step that computes it fails with its name.
    }
  };
}

Tensor ConstantFolder::Evaluate(const Op& op, const std::vector<Tensor>& inputs,
                                const TensorType& output) {
  if (!op.model().pure() || op.model().arity().outputs != 1) return {};
  const int64_t count = NumElements(output.dims);
  if (count == 0) return Tensor::Empty(output.dtype, output.dims).AsConstant();
  Problem problem{.op = op, .constants = inputs, .outputs = {output}};
  int64_t read = 0;
  for (const Tensor& input : inputs) {
    problem.inputs.push_back(input.desc());
    read += input.size();
  }
  if (count > std::max(read, kMostGrowth)) return {};

  const auto compute = [&] {
    const Resolution resolution = Resolve(planning_.registry, options_, problem);
    OARLOCK_ENFORCE(resolution.kernel != nullptr, "no kernel");
    return RunOnce(op, resolution.contract, inputs, output).AsConstant();
  };
  if (count <= kSmallConstant) return compute();
  std::string key = "folded";
  AppendOpKey(key, op);
  for (const Tensor& input : inputs) AppendConstantKey(key, input);
  return *held_.emplace_back(planning_.weights.Get(key, compute));
}

}  // namespace oarlock::internal
