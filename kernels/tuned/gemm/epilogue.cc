// Matches post-ops against the fixed sequence of steps in a RegisterEpilogue, and runs the others.

#include "oarlock/kernels/tuned/gemm/epilogue.h"

#include <limits>

namespace oarlock::internal::kernels::tuned {

std::optional<RegisterEpilogue> RegisterEpilogueOf(const Op& op) {
  using enum RegisterEpilogue::Kind;
  const std::optional<Unary> f = UnaryOf(op);
  if (!f) return std::nullopt;
  const auto make = [](RegisterEpilogue::Kind kind, double alpha, double beta) {
    return RegisterEpilogue{
        .kind = kind, .alpha = static_cast<float>(alpha), .beta = static_cast<float>(beta)};
  };
  if (f->kind == UnaryKind::kRelu) return make(kClip, 0, std::numeric_limits<double>::infinity());
  if (f->kind == UnaryKind::kClip) return make(kClip, f->alpha, f->beta);
  if (f->kind == UnaryKind::kLeakyRelu) return make(kLeakyRelu, f->alpha, 0);
  if (f->kind == UnaryKind::kHardSwish) return make(kHardSwish, f->alpha, f->beta);
  return std::nullopt;
}

EpilogueRunner::EpilogueRunner(const EpilogueSpec& spec, const Layout& layout, int channel_axis,
                               bool overwrite, const PrepareContext& p, Prepared& prepared) {
  const TensorDesc result(p.output(0), layout);
  Dims channels = Dims::Filled(result.rank(), 1);
  channels[channel_axis] = result.dims[channel_axis];
  prepared.Give(0, layout);

  const std::vector<BoundPostOp>& post_ops = spec.post_ops;
  auto next = post_ops.begin();
  // Consumes the next post-op if it has this kind and an operand of these dims. Returns the input
  // that holds the operand, or -1 if the post-op does not match.
  const auto take = [&](BinaryKind kind, const Dims& dims) {
    if (next == post_ops.end() || BinaryOf(next->op) != kind ||
        p.input(*next->input).dims != dims || (next->reversed && kind == BinaryKind::kPrelu)) {
      return -1;
    }
    const int input = *next++->input;
    prepared.Want(input, DenseLike(result, dims));
    if (overwrite && dims == result.dims) prepared.MayAlias(0, input);
    return input;
  };
  bias_ = spec.bias ? *spec.bias : take(BinaryKind::kAdd, channels);
  before_ = take(BinaryKind::kAdd, result.dims);
  if (const auto epilogue = next != post_ops.end() ? RegisterEpilogueOf(next->op) : std::nullopt) {
    epilogue_ = *epilogue;
    ++next;
  } else if (slopes_ = take(BinaryKind::kPrelu, channels); slopes_ >= 0) {
    epilogue_.kind = RegisterEpilogue::Kind::kPrelu;
  }
  // Consumes the next post-op if it has this kind and a constant scalar operand, and returns that.
  const auto take_number = [&](BinaryKind kind, float otherwise) {
    const bool known = next != post_ops.end() && next->input && p.constant(*next->input) != nullptr;
    const int taken = known ? take(kind, Dims::Filled(result.rank(), 1)) : -1;
    return taken < 0 ? otherwise : *p.constant(taken)->raw<float>();
  };
  epilogue_.scale = take_number(BinaryKind::kMul, 1);
  epilogue_.shift = take_number(BinaryKind::kAdd, 0);
  after_ = take(BinaryKind::kAdd, result.dims);
  for (; next != post_ops.end() && UnaryOf(next->op); ++next)
    activations_.push_back(*UnaryOf(next->op));
  if (next != post_ops.end()) chain_.emplace(std::span(next, post_ops.end()), result, p, prepared);
}

RegisterEpilogue EpilogueRunner::Bind(const ExecutionContext& c) const {
  const auto data = [&](int input) { return input < 0 ? nullptr : c.input(input).raw<float>(); };
  RegisterEpilogue epilogue = epilogue_;
  epilogue.bias = data(bias_);
  epilogue.before = data(before_);
  epilogue.slopes = data(slopes_);
  epilogue.after = data(after_);
  return epilogue;
}

void EpilogueRunner::ApplyRest(ExecutionContext& c, int64_t begin, int64_t count, int64_t rows,
                               int64_t stride) const {
  if (count == stride) count *= std::exchange(rows, 1);
  auto* y = c.output(0).mutable_raw<float>();
  for (const Unary& function : activations_) activate_(function, y + begin, count, rows, stride);
  for (; chain_ && rows > 0; --rows, begin += stride) chain_->Apply(c, y, begin, begin + count);
}

}  // namespace oarlock::internal::kernels::tuned
