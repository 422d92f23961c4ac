// Where the CPU has bf16, an op on bf16 stays as it is, for a faster backend. This kernel takes the
// calls that such a backend then declines for their layouts or their data. It widens the inputs,
// runs the op's reference kernel for f32, and rounds the results.

#include <algorithm>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/kernels/common/simd/loops.h"
#include "oarlock/kernels/native/backend.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::native {
namespace {

// Converts all the memory of a tensor to another that has the same layout.
void ConvertAsItLies(const Tensor& from, Tensor& to) {
  const Extent extent = ExtentOf(from.desc());
  const std::byte* x = from.raw() + extent.begin * SizeOf(from.dtype());
  std::byte* y = to.mutable_raw() + extent.begin * SizeOf(to.dtype());
  if (const CastLoop loop = SimdHalfCast(from.dtype(), to.dtype()))
    return loop(x, y, extent.size());
  for (int64_t i = 0; i < extent.size(); ++i)
    StoreDouble(to.dtype(), LoadAsDouble(from.dtype(), x + i * SizeOf(from.dtype())),
                y + i * SizeOf(to.dtype()));
}

Prepared PrepareWidened(const PrepareFunction& reference, PrepareContext& p) {
  // The operands are dense, so that converting one reads nothing but its elements.
  Problem problem{.op = p.op(), .constants = std::vector<Tensor>(p.num_inputs())};
  for (const TensorDesc& x : p.inputs())
    problem.inputs.emplace_back(TensorType{DType::kF32, x.dims}, PlainLike(x));
  for (int i = 0; i < p.num_outputs(); ++i)
    problem.outputs.push_back({DType::kF32, p.output(i).dims});
  PrepareContext context(problem, p.options(), p.registry());
  const Contract inner = reference(context).contract();

  // The scratch of the reference kernel is followed by the inputs and the outputs in f32.
  Prepared prepared(p);
  std::vector<std::pair<TensorDesc, int64_t>> places;
  int64_t bytes = inner.scratch_bytes;
  const auto place = [&](const TensorType& type, const Layout& layout) {
    bytes = places.emplace_back(TensorDesc(type, layout), AlignUp(bytes)).second +
            ExtentOf({type.dims, layout}).size() * SizeOf(type.dtype);
    return layout;
  };
  for (int i = 0; i < p.num_inputs(); ++i)
    prepared.Want(i, place(problem.inputs[i].type(), inner.inputs[i]));
  for (int i = 0; i < p.num_outputs(); ++i)
    prepared.Give(i, place(problem.outputs[i], inner.outputs[i]));
  return prepared.Scratch(bytes).Run([places, run = inner.run](ExecutionContext& c) {
    KernelFrame frame{.op = c.frame().op, .scratch = c.scratch()};
    for (const auto& [desc, offset] : places) {
      (std::ssize(frame.inputs) < c.num_inputs() ? frame.inputs : frame.outputs)
          .push_back(TensorAccess::Make(desc, c.scratch() + offset, nullptr));
    }
    for (int i = 0; i < c.num_inputs(); ++i) ConvertAsItLies(c.input(i), frame.inputs[i]);
    ExecutionContext wide(frame);
    run(wide);
    for (int i = 0; i < c.num_outputs(); ++i) ConvertAsItLies(frame.outputs[i], c.output(i));
  });
}

}  // namespace

void RegisterWidened(Registry& registry) {
  for (const std::string& op : registry.OpNames()) {
    if (!HasKernel(registry, op, DType::kBF16)) continue;
    const Kernel& reference = registry.Kernels(op).back();
    if (IsReferenceFor(registry, reference, DType::kBF16)) continue;
    registry.AddKernel({.op = op,
                        .backend = reference.backend,
                        .name = "in_f32",
                        .dtypes = {DType::kBF16},
                        .prepare = [prepare = reference.prepare](
                                       PrepareContext& p) { return PrepareWidened(prepare, p); },
                        .is_only_fallback = true});
  }
}

}  // namespace oarlock::internal::kernels::native
