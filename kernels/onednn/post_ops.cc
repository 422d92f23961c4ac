// Builds oneDNN's post-op chain and quantization attributes from an Epilogue.

#include "oarlock/kernels/onednn/post_ops.h"

#include <algorithm>

#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/layout/copy.h"
#include "oarlock/layout/views.h"

namespace oarlock::onednn::internal {
namespace {

using enum dnnl::algorithm;

template <class T>
Argument OwnedList(int id, const std::vector<T>& values) {
  return Owned(id, Tensor::FromVector<T>({std::ssize(values)}, values));
}

}  // namespace

PostOps::PostOps(const Epilogue& epilogue, const PrepareContext& p, const Destination& dst,
                 bool accumulate)
    : p_(&p), dst_(dst) {
  const bool int8 = Is8Bit(p.input(kData).dtype);
  for (const BoundPostOp& post : OperandsOf(epilogue.post_ops, p.num_inputs()).post_ops) {
    if (const std::optional<Unary> function = UnaryOf(post.op)) {
      const Algorithm algorithm = AlgorithmFor(*function);
      chain_.append_eltwise(algorithm.id, algorithm.alpha, algorithm.beta);
    } else if (BinaryOf(post.op) == BinaryKind::kPrelu) {
      AddPrelu(*post.input);
    } else {
      AddBinary(post, *post.input, accumulate && !int8);
    }
  }
  if (int8) AddQuantization(epilogue);
  attributes_.set_post_ops(chain_);
}

void PostOps::AddBinary(const PostOp& post, int input, bool accumulate) {
  const TensorDesc& operand = p_->input(input);
  const Dims& result = p_->output(0).dims;
  BinaryKind kind = *BinaryOf(post.op);
  if (post.operand ||
      (accumulate && summed_ < 0 && kind == BinaryKind::kAdd && operand.dims == result &&
       std::ranges::count(p_->problem().expendable, input) > 0)) {
    const Quantization q = post.operand.value_or(Quantization());
    const bool own_type = operand.dtype != p_->output(0).dtype;
    chain_.append_sum(
        q.scale, 0,
        own_type ? PlainDesc(operand.dtype, {1}).get_data_type() : dnnl::memory::data_type::undef);
    // Few implementations accept a zero point in the sum itself, so it is subtracted afterwards.
    if (q.zero_point != 0) chain_.append_eltwise(eltwise_linear, 1, -q.scale * q.zero_point);
    summed_ = input;
    return;
  }
  // The running value is always oneDNN's left operand, so a - x is computed as -x + a.
  if (post.reversed && kind == BinaryKind::kSub) {
    chain_.append_eltwise(eltwise_linear, -1, 0);
    kind = BinaryKind::kAdd;
  }
  const bool whole = operand.dims == result;
  const bool reshaped = dst_.seen != result;
  const Layout layout = whole ? dst_.layout : Layout::RowMajor(operand.dims);
  const dnnl::memory::desc desc = !reshaped ? Desc({operand.type(), layout})
                                  : whole   ? PlainDesc(operand.dtype, dst_.seen)
                                            : PlainDesc(operand.dtype, {1, operand.dims.back()});
  arguments_.push_back(Viewed(input, NextId(DNNL_ARG_SRC_1), layout, desc));
  chain_.append_binary(AlgorithmFor(kind).id, desc);
}

void PostOps::AddPrelu(int input) {
  const Dims& dims = p_->input(input).dims;
  const Dims& result = p_->output(0).dims;
  const Broadcast broadcast = BroadcastOf(dims, result, dst_.channel_axis);
  if (broadcast == Broadcast::kScalar && p_->constant(input) != nullptr) {
    return chain_.append_eltwise(eltwise_relu, *p_->constant(input)->raw<float>(), 0);
  }
  const int rank = dst_.seen.size();
  Layout layout = Layout::RowMajor(dims);
  int64_t count = NumElements(dims);
  int mask = broadcast == Broadcast::kScalar ? 0 : 1 << std::min(dst_.channel_axis, rank - 1);
  if (broadcast == Broadcast::kNone || broadcast == Broadcast::kOther) {
    // oneDNN reads full-size slopes as channels-last whatever it is told. It has no fast code for a
    // partial broadcast, so such slopes are expanded to full size.
    const Layout full =
        dst_.seen == result ? Layout::ChannelsLast(result) : Layout::RowMajor(result);
    mask = (1 << rank) - 1;
    count = NumElements(result);
    if (broadcast == Broadcast::kNone) {
      layout = full;
    } else {
      expanded_.emplace_back(input, full);
    }
  }
  arguments_.push_back(
      Viewed(input, NextId(DNNL_ARG_WEIGHTS), layout, PlainDesc(DType::kF32, {count})));
  slopes_.push_back(input);
  chain_.append_prelu(mask);
}

void PostOps::AddQuantization(const Epilogue& epilogue) {
  const auto scale = [&](int id, int mask, const std::vector<float>& values) {
    attributes_.set_scales_mask(id, mask);
    arguments_.push_back(OwnedList(DNNL_ARG_ATTR_SCALES | id, values));
  };
  const auto shift = [&](int id, int32_t zero_point) {
    if (zero_point == 0) return;
    attributes_.set_zero_points_mask(id, 0);
    arguments_.push_back(OwnedList<int32_t>(DNNL_ARG_ATTR_ZERO_POINTS | id, {zero_point}));
  };
  scale(DNNL_ARG_SRC, 0, {epilogue.input.scale});
  scale(DNNL_ARG_WEIGHTS, epilogue.weight_scales.size() > 1 ? dst_.weight_mask : 0,
        epilogue.weight_scales);
  shift(DNNL_ARG_SRC, epilogue.input.zero_point);
  if (!Is8Bit(epilogue.output_dtype)) return;
  if (epilogue.output.zero_point % 2 != 0) {
    // oneDNN rounds after it adds the zero point, and an odd one would turn each tie the other way.
    chain_.append_eltwise(eltwise_linear, 1 / epilogue.output.scale, 0);
    chain_.append_eltwise(eltwise_round, 0, 0);
  } else {
    scale(DNNL_ARG_DST, 0, {epilogue.output.scale});
  }
  shift(DNNL_ARG_DST, epilogue.output.zero_point);
}

Prepared PostOps::Bind(const dnnl::primitive_desc_base& pd, std::vector<Argument> arguments) const {
  arguments.insert(arguments.end(), arguments_.begin(), arguments_.end());
  Prepared prepared = BindChain(*p_, {{pd, arguments}});
  if (prepared.declined()) return prepared;
  const Dims& result = p_->output(0).dims;
  for (const auto& [input, layout] : expanded_) {
    const Dims& dims = p_->input(input).dims;
    const LayoutCopy copy(BroadcastView({dims, Layout::RowMajor(dims)}, result), layout,
                          sizeof(float));
    prepared.Pack(input, StrCat("slopes", result, layout.strides()),
                  NumElements(result) * SizeOf(DType::kF32),
                  [copy](const Tensor& source, std::byte* packed) { copy(source.raw(), packed); });
  }
  // oneDNN multiplies the slope by 0 where the value is positive, so the slopes must be finite.
  for (const int input : slopes_) prepared.OnlyFor(input, kFinite);
  return summed_ < 0 ? prepared : Accumulating(prepared, summed_);
}

}  // namespace oarlock::onednn::internal
