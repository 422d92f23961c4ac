// Between Oarlock's tensors and oneDNN's memory descriptors.

#ifndef OARLOCK_KERNELS_ONEDNN_DESC_H_
#define OARLOCK_KERNELS_ONEDNN_DESC_H_

#include <dnnl.hpp>
#include <optional>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::onednn {

// The tensor's descriptor. It is the zero descriptor if oneDNN has none for it, and no primitive
// accepts that.
dnnl::memory::desc Desc(const TensorDesc& tensor);

// A row-major descriptor, for a dense tensor seen under other dims.
dnnl::memory::desc PlainDesc(DType dtype, const Dims& dims);

// Leaves the layout to the primitive.
dnnl::memory::desc AnyDesc(DType dtype, const Dims& dims);

// The layout that a primitive chose, if a Layout can say it.
std::optional<Layout> LayoutOf(const dnnl::memory::desc& desc);

dnnl::memory::dims ToDnnl(const Dims& dims);

}  // namespace oarlock::onednn

#endif  // OARLOCK_KERNELS_ONEDNN_DESC_H_
