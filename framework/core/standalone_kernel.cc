#include "oarlock/framework/core/standalone_kernel.h"

#include <algorithm>
#include <utility>

#include "oarlock/layout/copy.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal {

StandaloneKernel::StandaloneKernel(Op op, Contract contract, std::vector<Tensor> constants,
                                   DerivedConstants* derived)
    : op_(std::move(op)), contract_(std::move(contract)), constants_(std::move(constants)) {
  for (int i = 0; i < std::ssize(constants_); ++i) {
    if (!constants_[i].defined()) continue;
    const auto make = [&] { return AsWanted(i, constants_[i]); };
    const std::optional<Packing>& packing = contract_.packings[i];
    constants_[i] = packing ? *contract_.held.emplace_back(
                                  Derive(derived, "packed " + packing->format, constants_[i], make))
                            : make();
  }
}

Tensor StandaloneKernel::AsWanted(int i, const Tensor& input) const {
  const Layout& layout = contract_.inputs[i];
  Tensor placed = Equivalent(input.desc(), layout)
                      ? TensorAccess::View(input, {input.desc().type(), layout})
                      : input.CopyTo(layout);
  const std::optional<Packing>& packing = contract_.packings[i];
  if (!packing) return placed;
  Tensor packed = Tensor::Empty(DType::kU8, {packing->bytes});
  packing->pack(placed, packed.mutable_raw());
  return packed;
}

KernelFrame StandaloneKernel::FrameFor(const std::vector<Tensor>& inputs) const {
  KernelFrame frame{.op = &op_, .inputs = constants_};
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!constants_[i].defined()) frame.inputs[i] = AsWanted(i, inputs[i]);
  }
  return frame;
}

void StandaloneKernel::Execute(KernelFrame& frame) const {
  const std::shared_ptr<std::byte> scratch = Allocate(contract_.scratch_bytes);
  frame.scratch = scratch.get();
  ExecutionContext context(frame);
  contract_.run(context);
}

std::vector<Tensor> StandaloneKernel::Run(const std::vector<Tensor>& inputs,
                                          const std::vector<TensorType>& outputs) const {
  KernelFrame frame = FrameFor(inputs);
  if (contract_.is_view)
    return {TensorAccess::View(frame.inputs[0], {outputs[0], contract_.outputs[0]})};
  for (size_t i = 0; i < outputs.size(); ++i)
    frame.outputs.push_back(Tensor::Empty(outputs[i].dtype, outputs[i].dims, contract_.outputs[i]));
  Execute(frame);
  return frame.outputs;
}

void StandaloneKernel::RunInto(const std::vector<Tensor>& inputs,
                               std::vector<Tensor>& outputs) const {
  KernelFrame frame = FrameFor(inputs);
  for (int o = 0; o < std::ssize(outputs); ++o) {
    const TensorDesc given(outputs[o].desc().type(), contract_.outputs[o]);
    bool direct = Equivalent(outputs[o].desc(), given.layout);
    for (int i = 0; direct && i < std::ssize(inputs); ++i) {
      direct = frame.inputs[i].raw() != outputs[o].raw() ||
               std::ranges::count(contract_.aliases, std::pair(o, i)) > 0;
    }
    frame.outputs.push_back(direct ? TensorAccess::View(outputs[o], given)
                                   : Tensor::Empty(given.dtype, given.dims, given.layout));
  }
  contract_.is_view ? void(frame.outputs = Run(inputs, {outputs[0].desc().type()}))
                    : Execute(frame);
  for (size_t o = 0; o < outputs.size(); ++o) {
    const Tensor& result = frame.outputs[o];
    if (result.raw() == outputs[o].raw() || result.size() == 0) continue;
    LayoutCopy(result.desc(), outputs[o].layout(), SizeOf(result.dtype()))(
        result.raw(), outputs[o].mutable_raw());
  }
}

}  // namespace oarlock::internal
