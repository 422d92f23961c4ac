#include "oarlock/kernels/tuned/conv/prologue.h"

#include <algorithm>

#include "oarlock/kernels/tuned/microkernels.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal::kernels::tuned {
namespace {

// Parts are joined about so many elements at a time, which the ops then find in the first cache.
constexpr int64_t kJoinedAtOnce = 4096;

}  // namespace

Prepared PrepareJoined(const PrologueConv::Operands& operands, const PrepareContext& p,
                       FunctionRef<Prepared(PrepareContext&, const PrologueSpec&)> prepare) {
  PrologueSpec opening{{}, operands.pre_ops};
  TensorType x = p.input(FusedOperands::kData).type();
  x.dims[1] = 0;
  for (const int input : operands.parts)
    x.dims[1] += opening.parts.emplace_back(Part{input, p.input(input).dims[1]}).channels;
  Problem joined = p.problem();
  joined.inputs[0] = {x, Layout::ChannelsLast(x.dims)};
  PrepareContext context(joined, p.options(), p.registry());
  Prepared prepared = prepare(context, opening);
  for (const Part& part : opening.parts)
    prepared.Want(part.input, Layout::ChannelsLast(p.input(part.input).dims));
  return prepared;
}

PrologueRunner::PrologueRunner(const PrologueSpec& opening, const Layout& layout,
                               const PrepareContext& p, Prepared& prepared)
    : parts_(opening.parts), channels_(p.input(0).dims[1]) {
  if (opening.pre_ops.empty()) return;
  chain_.emplace(opening.pre_ops, TensorDesc(p.input(0).type(), layout), p, prepared);
}

void PrologueRunner::Copy(const ExecutionContext& c, int64_t begin, int64_t end, float* to) const {
  if (parts_.size() == 1) {
    const auto* x = c.input(0).raw<float>();
    return chain_ ? chain_->Apply(c, x, begin, end, to) : void(std::copy(x + begin, x + end, to));
  }
  const CopyRowsLoop copy = SimdCopyRows();
  for (int64_t pixels = 0; begin < end; begin += pixels * channels_, to += pixels * channels_) {
    pixels = std::min((end - begin) / channels_, CeilDiv(kJoinedAtOnce, channels_));
    float* column = to;
    for (const auto& [input, width] : parts_) {
      copy(c.input(input).raw<float>() + begin / channels_ * width, width, pixels,
           std::exchange(column, column + width), channels_);
    }
    if (chain_) chain_->Apply(c, to - begin, begin, begin + pixels * channels_, to);
  }
}

}  // namespace oarlock::internal::kernels::tuned
