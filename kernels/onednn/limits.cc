// Implements the limits on the post-ops and the int8 problems that oneDNN is given.

#include "oarlock/kernels/onednn/limits.h"

#include <algorithm>
#include <cmath>

#include "oarlock/kernels/onednn/algorithms.h"

namespace oarlock::onednn::internal {
namespace {

constexpr int kMaxPostOps = 32;
// A sum of more products than this, each up to 255 * 128, could overflow i32.
constexpr int64_t kMaxInt8SumLength = 1 << 16;

// Returns whether oneDNN's preferred code uses VNNI. With AVX-512 it does not use AVX2's VNNI.
bool HasVnni() {
  using enum dnnl::cpu_isa;
  return HasIsa(avx512_core_vnni) || (HasIsa(avx2_vnni) && !HasIsa(avx512_core));
}

// Returns whether the post-op can give a NaN or an infinity for values in kModerate. `operand` is
// its other operand if that is constant, and null otherwise.
bool MayGiveNonFinite(const PostOp& post, const Tensor* operand) {
  if (const std::optional<Unary> f = UnaryOf(post.op)) {
    const bool scale = f->kind == UnaryKind::kLinear || f->kind == UnaryKind::kLeakyRelu;
    return f->kind == UnaryKind::kSqrt || f->kind == UnaryKind::kExp ||
           (scale && !std::isfinite(static_cast<float>(f->alpha * f->alpha + f->beta)));
  }
  if (BinaryOf(post.op) != BinaryKind::kDiv) return false;
  return post.reversed || operand == nullptr ||
         std::ranges::any_of(ToDoubles(*operand),
                             [](double divisor) { return std::abs(divisor) < 1e-15; });
}

std::string PostOpRefusal(const Epilogue& epilogue, const Inputs& in, const Dims& result,
                          int channel_axis) {
  // Count the post-ops that PostOps will make. An odd output zero point, a reversed subtraction and
  // a quantized operand take up to two each.
  int count = Is8Bit(epilogue.output_dtype) && epilogue.output.zero_point % 2 != 0 ? 2 : 0;
  int sums = 0;
  for (const BoundPostOp& post : OperandsOf(epilogue.post_ops, in.size()).post_ops) {
    const std::optional<BinaryKind> kind = BinaryOf(post.op);
    count += (post.reversed && kind == BinaryKind::kSub) || post.operand ? 2 : 1;
    std::string_view why;
    if (Is8Bit(epilogue.output_dtype) &&
        MayGiveNonFinite(post, post.input ? in.constant(*post.input) : nullptr)) {
      why = "it may give a NaN, which oneDNN quantizes differently on each CPU";
    } else if (!kind) {
      why = AlgorithmFor(*UnaryOf(post.op)).refusal;
    } else if (post.operand) {
      if (kind != BinaryKind::kAdd || ++sums > 1 || !Is8Bit(epilogue.output_dtype))
        why = "oneDNN dequantizes only one added operand, for an 8-bit result";
    } else if (kind == BinaryKind::kPrelu) {
      if (post.reversed) why = "the running value is the slope";
    } else if (BroadcastOf(in[*post.input].dims, result, channel_axis) == Broadcast::kOther) {
      why = "oneDNN runs this broadcast as reference code";
    } else {
      why = AlgorithmFor(*kind).refusal;
    }
    if (!why.empty()) return StrCat(post.op.name(), ": ", why);
  }
  return count > kMaxPostOps ? StrCat("oneDNN takes at most ", kMaxPostOps, " post-ops") : "";
}

// Lists the int8 transposed convolutions that are known to work. On others, oneDNN gives wrong
// values and writes past its scratchpad.
bool IsSafeInt8Window(const Window& w) {
  for (int i = 0; i < w.rank(); ++i) {
    const bool strided = w.strides[i] == 2 && w.kernel[i] >= 2 && w.dilations[i] == 1;
    if ((w.strides[i] != 1 && !strided) || w.pads_end[i] < 0) return false;
  }
  return true;
}

// oneDNN's correction for s8 data and zero points goes wrong in a window that meets only padding.
bool EveryWindowMeetsTheInput(const Window& w) {
  for (int i = 0; i < w.rank(); ++i) {
    if (w.input[i] < w.dilations[i] || std::max(w.pads_begin[i], w.pads_end[i]) >= w.Span(i))
      return false;
  }
  return true;
}

// Without VNNI, pairs of products saturate at 16 bits, and for s8 data the weights may be halved.
bool IsExactWithoutVnni(const Tensor* weights, DType data) {
  if (weights == nullptr) return false;
  const Tensor plain = weights->ToRowMajor();
  return std::all_of(plain.data<int8_t>(), plain.data<int8_t>() + plain.size(), [&](int8_t w) {
    return w >= -64 && w <= 64 && (data == DType::kU8 || w % 2 == 0);
  });
}

template <class T>
std::string Refusal(const T& op, const Inputs& in) {
  using Base = decltype(op.base);
  if (!T::kInt8 && in[kData].dtype != DType::kF32)
    return StrCat("oneDNN does not take ", in[kData].dtype);
  const Dims result = op.Infer(in).dims;
  const int channel_axis = std::is_same_v<Base, Matmul> ? result.size() - 1 : 1;
  std::string refusal = PostOpRefusal(op.epilogue, in, result, channel_axis);
  if (!T::kInt8 || !refusal.empty()) return refusal;

  const Dims& w = in[kWeights].dims;
  if constexpr (std::is_same_v<Base, ConvTranspose>) {
    if (!IsSafeInt8Window(WindowOf(op.base, in[kData].dims, w)))
      return "oneDNN's int8 is wrong for such strides and pads";
  }
  if constexpr (std::is_same_v<Base, Conv>) {
    if (!EveryWindowMeetsTheInput(WindowOf(op.base, in[kData].dims, w)))
      return "a window may lie wholly in the padding";
  }
  if (NumElements(w) > kMaxInt8SumLength * result[channel_axis])
    return "the sums could overflow 32 bits";
  if (std::is_same_v<Base, Matmul> && !HasVnni())
    return "without VNNI, oneDNN has only reference code for an int8 matmul";
  if (HasVnni() || IsExactWithoutVnni(in.constant(kWeights), in[kData].dtype)) return "";
  return "without VNNI, oneDNN's int8 is exact only for constant 7-bit weights, and with s8 data "
         "only for even ones";
}

}  // namespace

Broadcast BroadcastOf(const Dims& operand, const Dims& result, int channel_axis) {
  const int64_t count = NumElements(operand);
  if (count == 1) return Broadcast::kScalar;
  if (operand == result) return Broadcast::kNone;
  return count == operand[channel_axis] ? Broadcast::kChannel : Broadcast::kOther;
}

std::string FusionRefusal(const Op& fused, const Inputs& in) {
  std::string refusal;
  FusedOps::ForEach([&]<class T>() {
    if (const T* op = fused.TryAs<T>()) refusal = Refusal(*op, in);
  });
  return refusal;
}

bool NeedsVnni(std::string_view implementation, const PrepareContext& p) {
  const bool older = implementation.ends_with(":avx2") || implementation.ends_with(":sse41");
  return older && Is8Bit(p.input(kData).dtype) &&
         !IsExactWithoutVnni(p.constant(kWeights), p.input(kData).dtype);
}

}  // namespace oarlock::onednn::internal
