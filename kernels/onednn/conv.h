// What the handlers of convolutions and of their gradients share.

#ifndef OARLOCK_KERNELS_ONEDNN_CONV_H_
#define OARLOCK_KERNELS_ONEDNN_CONV_H_

#include <algorithm>
#include <string_view>
#include <utility>

#include "oarlock/framework/ops/nn/conv.h"
#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

// Row-major weights as oneDNN names their axes: [groups,] filters, channels, kernel.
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

inline bool IsGemm(const dnnl::primitive_desc_base& pd) {
  const std::string_view name = pd.impl_info_str();
  return name.find("gemm") != std::string_view::npos && !name.starts_with("br");
}

// The older kernels for 1x1 convolutions first copy strided data to a buffer. With a part of a
// vector of channels, that copy reads and writes out of bounds.
inline bool OverrunsWithStrides(std::string_view implementation, const Window& w,
                                int64_t channels) {
  return implementation.starts_with("jit") &&
         implementation.find("1x1") != std::string_view::npos && NumElements(w.strides) > 1 &&
         channels % 16 != 0;
}

// No built-in kernel computes on padding, so none can be hurt by what lies there.
inline bool IsDense(const dnnl::memory::desc& desc) {
  return LayoutOf(desc) && desc.get_padded_dims() == desc.get_dims();
}

// oneDNN's code has 32-bit offsets, and it plans a transpose for each combination of strides.
inline bool IsHuge(const Window& w, bool transposed) {
  constexpr int64_t kMost = 1 << 16;
  constexpr int64_t kMostPhases = 1024;  // Its scratchpad grows with their square.
  for (int i = 0; i < w.rank(); ++i) {
    if (std::max({w.strides[i], w.dilations[i], w.pads_begin[i], w.pads_end[i]}) > kMost)
      return true;
  }
  return transposed && NumElements(w.strides) > kMostPhases;
}

inline constexpr std::string_view kHugeWindow =
    "oneDNN is slow or fails on such huge strides, dilations or pads";

// Calls `describe` with the window's strides, dilations and pads, as every such primitive takes
// them.
template <class Describe>
auto PassWindow(const Window& w, const Describe& describe) {
  Dims gaps = w.dilations;
  for (int64_t& gap : gaps) --gap;
  return describe(ToDnnl(w.strides), ToDnnl(gaps), ToDnnl(w.pads_begin), ToDnnl(w.pads_end));
}

// A conv-transpose with no bias, as the gradient of a convolution's data.
Prepared PrepareDataGrad(const ConvTranspose& op, PrepareContext& p);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_CONV_H_
