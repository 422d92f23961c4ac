#include "oarlock/framework/graph/lowering.h"

#include <algorithm>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/graph/loop.h"
#include "oarlock/framework/ops/building.h"
#include "oarlock/framework/ops/tensor/cast.h"

namespace oarlock::internal {
namespace {

// Runs an op that has no kernel for 16-bit floats in f32. Its results are rounded at once, so that
// every reader sees the same value, and sees an overflow.
std::vector<Value> AddWidened(OpBuilder& b, const Op& op, const std::vector<TensorType>& types) {
  std::vector<Value> inputs(b.inputs().size());
  for (int i = 0; i < b.inputs().size(); ++i) inputs[i] = Widened(b, b.in(i));
  std::vector<Value> results = b.AddMany(op, inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    if (IsHalf(types[i].dtype)) results[i] = b.Add(Cast{types[i].dtype}, {results[i]});
  }
  return results;
}

// Says whether a kernel takes this op on 16-bit floats, other than one that would only widen them.
bool IsTakenAsItIs(const Op& op, const Inputs& in, const std::vector<TensorType>& outputs,
                   const LoweringContext& context) {
  const Registry& registry = context.registry;
  if (!HasEnabledKernel(registry, context.options, op.name(), in[0].dtype)) return false;
  if (std::ranges::all_of(outputs, [](const TensorType& y) { return y.dims.Contains(0); }))
    return true;
  Problem problem{.op = op, .constants = std::vector<Tensor>(in.size()), .outputs = outputs};
  for (int i = 0; i < in.size(); ++i)
    problem.inputs.emplace_back(in[i], Layout::RowMajor(in[i].dims));
  const Kernel* kernel =
      Resolve(registry, context.options, problem, {registry.Kernels(op.name())}).kernel;
  return kernel != nullptr && !kernel->is_only_fallback;
}

}  // namespace

void CheckSize(const TensorType& type, int64_t max_tensor_bytes) {
  const int64_t bytes = NumElements(type.dims) * SizeOf(type.dtype);
  OARLOCK_ENFORCE(bytes <= max_tensor_bytes, type, " takes ", bytes,
                  " bytes, more than max_tensor_bytes, which is ", max_tensor_bytes);
}

Lowered LowerOp(const Op& op, LowerBuilder& b, const LoweringContext& context) {
  const Registry& registry = context.registry;
  CheckArity(op, b.inputs().size());

  // 1. The op may lower itself to other ops.
  if (std::vector<Value> results = op.model().Lower(b); !results.empty()) {
    // An op that has a Grad and no kernel is taped whole. So is a loop, so that a gradient through
    // it is refused. The results must be values of their own, since the op may have passed an input
    // on.
    const bool whole = op.TryAs<LoopOp>() != nullptr ||
                       (op.model().has_gradient() &&
                        (!registry.HasOp(op.name()) || registry.Kernels(op.name()).empty()));
    for (Value& result : results) {
      if (whole) result = ReshapeTo(b, result, b.type(result).dims);
    }
    return {.results = std::move(results), .is_taped_whole = whole};
  }

  // 2. An NHWC op becomes its NCHW form between two views.
  if (op.model().channels_last()) return {LowerDataFormat(op, b)};

  // 3. The op is canonical now, and gives the types of its outputs.
  std::vector<TensorType> types = op.model().Infer(b.inputs());
  OARLOCK_ENFORCE(!types.empty() && std::ssize(types) == op.model().arity().outputs,
                  "Infer and kArity disagree on the number of outputs");
  for (const TensorType& type : types) CheckSize(type, context.options.max_tensor_bytes);

  // 4. It runs in f32 if no kernel would take its 16-bit floats.
  const DType dtype = b.inputs().size() == 0 ? DType::kF32 : b.inputs()[0].dtype;
  if (IsHalf(dtype) && HasKernel(registry, op.name(), DType::kF32) &&
      !IsTakenAsItIs(op, b.inputs(), types, context)) {
    return {AddWidened(b, op, types)};
  }
  return {.types = std::move(types)};
}

}  // namespace oarlock::internal
