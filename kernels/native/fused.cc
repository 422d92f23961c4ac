// The plain kernel, and then one pass for all the post-ops. int8 is computed in f32, on any CPU.
#include <algorithm>
#include <array>

#include "oarlock/framework/passes/fusion.h"
#include "oarlock/kernels/native/post_ops.h"
#include "oarlock/kernels/native/products.h"
#include "oarlock/kernels/native/register.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock::internal::native {
namespace {

// The plain op within a fused one. For int8, x, the weights and the result are f32 in scratch.
struct Inner {
  Problem problem;
  Contract contract;
  int channel_axis;
  std::array<int64_t, 4> offsets;  // In scratch, after the kernel's own: x, weights, result, end.

  KernelFrame MakeFrame() const {
    KernelFrame frame{.op = &problem.op};
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
      frame.inputs.push_back(
          TensorAccess::Make({problem.inputs[i].type(), contract.inputs[i]}, nullptr, nullptr));
    }
    frame.outputs = {
        TensorAccess::Make({problem.outputs[0], contract.outputs[0]}, nullptr, nullptr)};
    return frame;
  }

  // Returns where the result lies.
  std::byte* Run(ExecutionContext& c, const Epilogue& epilogue, bool int8) const {
    KernelFrame& frame = c.State([&] { return MakeFrame(); });
    for (int i = 0; i < std::ssize(frame.inputs); ++i) {
      const Tensor& input = c.input(i);
      const bool widen = int8 && i < 2;
      TensorAccess::Rebind(frame.inputs[i],
                           widen ? c.scratch() + offsets[i] : TensorAccess::Data(input));
      // As whole numbers, so that the sums stay exact as long as f32 can hold them.
      if (widen)
        SimdQuantize(input.dtype(), DType::kF32)(input.raw(), c.scratch() + offsets[i],
                                                 input.size(), 1,
                                                 i == 0 ? epilogue.input.zero_point : 0);
    }
    TensorAccess::Rebind(frame.outputs[0],
                         int8 ? c.scratch() + offsets[2] : c.output(0).mutable_raw());
    frame.scratch = c.scratch();
    ExecutionContext context(frame);
    contract.run(context);
    return frame.outputs[0].mutable_raw();
  }
};

template <class Base>
Inner PrepareInner(const Base& base, int inputs, bool int8, const PrepareContext& p) {
  Problem problem{.op = base,
                  .outputs = {{int8 ? DType::kF32 : p.output(0).dtype, p.output(0).dims}}};
  for (int i = 0; i < inputs; ++i) {
    problem.inputs.emplace_back(TensorType{problem.outputs[0].dtype, p.input(i).dims},
                                p.input(i).layout);
  }
  problem.constants.resize(inputs);
  PrepareContext context(problem, p.options(), p.registry());
  Inner inner{problem, PrepareProduct(base, context).contract(),
              std::is_same_v<Base, Matmul> ? p.output(0).rank() - 1 : 1};
  inner.offsets[0] = AlignUp(inner.contract.scratch_bytes);
  for (int i = 0; i < 3; ++i) {
    const Dims& dims = i < 2 ? p.input(i).dims : p.output(0).dims;
    inner.offsets[i + 1] =
        inner.offsets[i] + (int8 ? AlignUp(NumElements(dims) * SizeOf(DType::kF32)) : 0);
  }
  return inner;
}

// Turns sums of integers into real values.
void Rescale(const Epilogue& epilogue, const AxisSplit& split, const float* bias, float* y,
             int64_t begin, int64_t end) {
  for (int64_t i = begin; i < end; ++i) {
    const int64_t channel = i / split.inner % split.length;
    y[i] *= epilogue.input.scale *
            epilogue.weight_scales[epilogue.weight_scales.size() > 1 ? channel : 0];
    if (bias != nullptr) y[i] += bias[channel];
  }
}

template <class T>
Prepared PrepareFused(const T& op, PrepareContext& p) {
  const int own = FirstOperand(op.epilogue.post_ops, p.num_inputs());
  const Inner inner = PrepareInner(op.base, T::kInt8 ? 2 : own, T::kInt8, p);
  const TensorDesc result(inner.problem.outputs[0], inner.contract.outputs[0]);
  Prepared prepared(p);
  for (int i = 0; i < 2; ++i) prepared.Want(i, inner.contract.inputs[i]);
  const PostOpChain chain(op.epilogue.post_ops, result, own, p, prepared);
  const AxisSplit split = SplitAround(result, inner.channel_axis);
  return prepared.Scratch(inner.offsets[3]).Run([=, epilogue = op.epilogue](ExecutionContext& c) {
    std::byte* y = inner.Run(c, epilogue, T::kInt8);
    ParallelFor(c.output(0).size(), GrainFor(2), [&](int64_t begin, int64_t end) {
      auto* reals = reinterpret_cast<float*>(y);
      if (T::kInt8)
        Rescale(epilogue, split, own == 3 ? c.input(2).raw<float>() : nullptr, reals, begin, end);
      chain.Apply(c, y, begin, end);
      if (!T::kInt8) return;
      if (epilogue.output_dtype == DType::kF32) {
        std::copy(reals + begin, reals + end, c.output(0).mutable_raw<float>() + begin);
      } else {
        SimdQuantize(DType::kF32, epilogue.output_dtype)(
            reals + begin, c.output(0).mutable_raw() + begin, end - begin, epilogue.output.scale,
            epilogue.output.zero_point);
      }
    });
  });
}

}  // namespace

void RegisterFused(Registry& registry) {
  FusibleOps::ForEach([&]<class Base>() {
    registry.AddKernel<Fused<Base>>(kNativeBackend, "post_ops", FloatTypes::DTypes(),
                                    PrepareFused<Fused<Base>>);
  });
  // Before the int8 kernels, which gain nothing over the plain ones, and so get no patterns.
  AddFusionPatterns(registry, kNativeBackend, {});
  FusibleOps::ForEach([&]<class Base>() {
    registry.AddKernel<Int8<Base>>(kNativeBackend, "in_f32", {DType::kU8, DType::kI8},
                                   PrepareFused<Int8<Base>>);
  });
}

}  // namespace oarlock::internal::native
