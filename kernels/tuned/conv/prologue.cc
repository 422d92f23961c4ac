// Implements the prologue of a convolution.

#include "oarlock/kernels/tuned/conv/prologue.h"

#include <algorithm>

#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// The parts are concatenated about this many floats at a time, so that the pre-ops find them in the
// L1 cache.
constexpr int64_t kConcatFloats = 4096;

}  // namespace

Prepared PrepareWithPrologue(const PrologueConv::Operands& operands, const PrepareContext& p,
                             FunctionRef<Prepared(PrepareContext&, const PrologueSpec&)> prepare) {
  PrologueSpec prologue{{}, operands.pre_ops};
  TensorType x = p.input(kData).type();
  x.dims[1] = 0;
  for (const int input : operands.parts)
    x.dims[1] += prologue.parts.emplace_back(Part{input, p.input(input).dims[1]}).channels;
  Problem joined = p.problem();
  joined.inputs[kData] = {x, Layout::ChannelsLast(x.dims)};
  PrepareContext context(joined, p.options(), p.registry());
  Prepared prepared = prepare(context, prologue);
  for (const Part& part : prologue.parts)
    prepared.Want(part.input, Layout::ChannelsLast(p.input(part.input).dims));
  return prepared;
}

PrologueRunner::PrologueRunner(const PrologueSpec& prologue, const Layout& layout,
                               const PrepareContext& p, Prepared& prepared)
    : parts_(prologue.parts), channels_(p.input(kData).dims[1]) {
  if (prologue.pre_ops.empty()) return;
  chain_.emplace(prologue.pre_ops, TensorDesc(p.input(kData).type(), layout), p, prepared);
}

void PrologueRunner::Copy(const ExecutionContext& c, int64_t begin, int64_t end, float* to) const {
  if (parts_.size() == 1) {
    const auto* x = c.input(kData).raw<float>();
    return chain_ ? chain_->Apply(c, x, begin, end, to) : void(std::copy(x + begin, x + end, to));
  }
  const CopyRowsLoop copy = SimdCopyRows();
  for (int64_t pixels = 0; begin < end; begin += pixels * channels_, to += pixels * channels_) {
    pixels = std::min((end - begin) / channels_, CeilDiv(kConcatFloats, channels_));
    float* column = to;
    for (const auto& [input, width] : parts_) {
      copy(c.input(input).raw<float>() + begin / channels_ * width, width, pixels,
           std::exchange(column, column + width), channels_);
    }
    // Apply reads its source at the offset `begin`, so `to - begin` makes it work in place.
    if (chain_) chain_->Apply(c, to - begin, begin, begin + pixels * channels_, to);
  }
}

}  // namespace oarlock::internal::kernels::tuned
