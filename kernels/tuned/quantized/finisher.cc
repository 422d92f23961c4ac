#include "oarlock/kernels/tuned/quantized/finisher.h"

#include "oarlock/kernels/tuned/gemm/epilogue.h"

namespace oarlock::internal::kernels::tuned {

namespace {

std::optional<FinishStep> ActivationStep(const Op& op, const Unary& f) {
  using Kind = FinishStep::Kind;
  if (f.kind == UnaryKind::kRound) return FinishStep{Kind::kRound};
  if (f.kind == UnaryKind::kLinear)
    return FinishStep{Kind::kLinear, static_cast<float>(f.alpha), static_cast<float>(f.beta)};
  const std::optional<RegisterEpilogue> known = RegisterEpilogueOf(op);
  if (!known) return std::nullopt;
  const Kind kind = known->kind == RegisterEpilogue::Kind::kClip        ? Kind::kClip
                    : known->kind == RegisterEpilogue::Kind::kLeakyRelu ? Kind::kLeakyRelu
                                                                        : Kind::kHardSwish;
  return FinishStep{kind, known->alpha, known->beta};
}

std::optional<FinishStep> OperandStep(const BoundPostOp& post, const TensorType& operand,
                                      const Dims& result, int channel_axis) {
  using Kind = FinishStep::Kind;
  using Form = FinishStep::Form;
  FinishStep step{.input = post.input.value_or(-1)};
  const int64_t count = NumElements(operand.dims);
  if (post.operand) {
    step.form = Form::kWhole8;
    step.flip = FlipToUnsigned(operand.dtype);
    step.alpha = post.operand->scale;
    step.beta = static_cast<float>(post.operand->zero_point + step.flip);
  } else if (count == 1) {
    step.form = Form::kScalar;
  } else if (channel_axis >= 0 && count == operand.dims[channel_axis]) {
    step.form = Form::kColumns;
  } else if (operand.dims == result) {
    step.form = Form::kWhole;
  } else {
    return std::nullopt;
  }
  const std::optional<BinaryKind> kind = BinaryOf(post.op);
  step.kind = kind == BinaryKind::kAdd   ? Kind::kAdd
              : kind == BinaryKind::kMul ? Kind::kMul
                                         : Kind::kPrelu;
  const bool has_slopes =
      kind == BinaryKind::kPrelu && !post.reversed && step.form <= Form::kColumns;
  return step.kind != Kind::kPrelu || has_slopes ? std::optional(step) : std::nullopt;
}

}  // namespace

Finisher::Finisher(const Spec& spec, const PrepareContext& p, Prepared& prepared)
    : passes_(1),
      scale_(spec.epilogue.input.scale),
      bias_(spec.bias),
      output_(spec.epilogue.output) {
  const std::vector<float>& scales = spec.epilogue.weight_scales;
  if (scales.size() == 1) scale_ *= scales[0];
  if (scales.size() > 1) channel_scales_ = scales;
  const TensorDesc result({DType::kF32, p.output(0).dims}, spec.layout);
  prepared.Give(0, spec.layout);
  for (const BoundPostOp& post : spec.post_ops) {
    Pass& pass = passes_.back();
    std::optional<FinishStep> step;
    if (const std::optional<Unary> function = UnaryOf(post.op)) {
      step = ActivationStep(post.op, *function);
      if (!step) pass.activation = function;
    } else {
      const TensorDesc& operand = p.input(post.input.value_or(-1));
      step = OperandStep(post, operand.type(), result.dims, spec.channel_axis);
      if (step) prepared.Want(step->input, DenseLike(result, operand.dims));
      if (!step) pass.binary.emplace(std::span(&post, 1), result, p, prepared);
    }
    step ? pass.steps.push_back(*step) : void(passes_.emplace_back());
  }
}

Finisher::Pointers Finisher::PointersOf(const ExecutionContext& c) {
  Pointers pointers{};
  for (int i = 0; i < c.num_inputs(); ++i) pointers.at(i) = c.input(i).raw();
  return pointers;
}

void Finisher::Finish(ExecutionContext& c, const Pointers& inputs, SumTile tile) const {
  FinishPass run{.scale = scale_,
                 .channel_scales = channel_scales_.empty() ? nullptr : channel_scales_.data(),
                 .bias = bias_ ? static_cast<const float*>(inputs[*bias_]) : nullptr};
  for (const Pass& pass : passes_) {
    run.steps = pass.steps;
    run.inputs = inputs.data();
    if (&pass == &passes_.back()) break;
    loop_(tile, std::exchange(run, {}));
    tile.column_sums = tile.row_sums = nullptr;
    auto* values = static_cast<float*>(tile.sums);
    if (pass.activation) activate_(*pass.activation, values, tile.columns, tile.rows, tile.stride);
    for (int64_t row = 0; pass.binary && row < tile.rows; ++row)
      pass.binary->ApplyToPiece(c, values + row * tile.stride, tile.OffsetOf(row), tile.columns);
  }
  run.y = c.output(0).mutable_raw();
  run.dtype = c.output(0).dtype();
  run.inverse_scale = 1 / output_.scale;
  run.zero_point = output_.zero_point;
  loop_(tile, run);
}

}  // namespace oarlock::internal::kernels::tuned
