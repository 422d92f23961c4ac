// Holds what the handlers of convolutions and of their gradients share.

#ifndef OARLOCK_KERNELS_ONEDNN_CONV_H_
#define OARLOCK_KERNELS_ONEDNN_CONV_H_

#include <algorithm>
#include <string_view>
#include <utility>

#include "oarlock/framework/ops/nn/conv.h"
#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

// Describes row-major weights with oneDNN's axes: [groups,] filters, channels, kernel.
inline TensorDesc WeightsAsSeen(const TensorType& w, int64_t groups, bool transposed) {
  Dims dims = Concatenate({groups, w.dims[0] / groups}, w.dims.Slice(1, w.rank()));
  Dims strides = Layout::RowMajor(dims).strides();
  if (transposed) {
    std::swap(dims[1], dims[2]);
    std::swap(strides[1], strides[2]);
  }
  const int first = groups == 1 ? 1 : 0;
  return {{w.dtype, dims.Slice(first, dims.size())}, Layout(strides.Slice(first, dims.size()))};
}

// Returns whether the implementation is oneDNN's slow im2col and GEMM fallback. The batch-reduce
// GEMM ("brgemm") implementations are direct ones, and do not count.
inline bool IsGemm(const dnnl::primitive_desc_base& pd) {
  const std::string_view name = pd.impl_info_str();
  return name.find("gemm") != std::string_view::npos && !name.starts_with("br");
}

// oneDNN's older 1x1 convolutions first copy strided data to a buffer. If the channels do not fill
// whole vectors, that copy reads and writes out of bounds.
inline bool OverrunsWithStrides(std::string_view implementation, const Window& w,
                                int64_t channels) {
  return implementation.starts_with("jit") &&
         implementation.find("1x1") != std::string_view::npos && NumElements(w.strides) > 1 &&
         channels % 16 != 0;
}

// Returns whether the descriptor is a Layout with no padded channels. The built-in kernels accept
// only those, so that what lies in the padding can never affect a result.
inline bool IsDense(const dnnl::memory::desc& desc) {
  return LayoutOf(desc) && desc.get_padded_dims() == desc.get_dims();
}

// Returns whether the window is too large for oneDNN. Its generated code has 32-bit offsets, and it
// plans a transposed convolution separately for each phase of the strides.
inline bool IsHuge(const Window& w, bool transposed) {
  constexpr int64_t kLimit = 1 << 16;
  // oneDNN's scratchpad grows with the square of the number of phases.
  constexpr int64_t kMaxPhases = 1024;
  for (int i = 0; i < w.rank(); ++i) {
    if (std::max({w.strides[i], w.dilations[i], w.pads_begin[i], w.pads_end[i]}) > kLimit)
      return true;
  }
  return transposed && NumElements(w.strides) > kMaxPhases;
}

inline constexpr std::string_view kHugeWindow =
    "oneDNN is slow or fails on such huge strides, dilations or pads";

// Calls `describe` with the window's strides, dilations and pads, in the order in which every
// convolution primitive takes them. oneDNN counts a dilation from 0.
template <class Describe>
auto PassWindow(const Window& w, const Describe& describe) {
  Dims gaps = w.dilations;
  for (int64_t& gap : gaps) --gap;
  return describe(ToDnnl(w.strides), ToDnnl(gaps), ToDnnl(w.pads_begin), ToDnnl(w.pads_end));
}

// Prepares a transposed convolution without a bias as oneDNN's gradient of a convolution's data.
Prepared PrepareDataGrad(const ConvTranspose& op, PrepareContext& p);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_CONV_H_
