// Converts between Oarlock's tensor descriptions and oneDNN's memory descriptors.

#ifndef OARLOCK_KERNELS_ONEDNN_DESC_H_
#define OARLOCK_KERNELS_ONEDNN_DESC_H_

#include <dnnl.hpp>
#include <optional>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::onednn {

// Returns the tensor's descriptor. If oneDNN cannot describe the tensor, this is the zero
// descriptor, which no primitive accepts.
dnnl::memory::desc Desc(const TensorDesc& tensor);

// Returns a row-major descriptor. It lets a primitive see a dense tensor under other dims.
dnnl::memory::desc PlainDesc(DType dtype, const Dims& dims);

// Returns a descriptor that leaves the choice of layout to the primitive.
dnnl::memory::desc AnyDesc(DType dtype, const Dims& dims);

// Returns the layout that a primitive chose, or nothing if a Layout cannot express it.
std::optional<Layout> LayoutOf(const dnnl::memory::desc& desc);

dnnl::memory::dims ToDnnl(const Dims& dims);

}  // namespace oarlock::onednn

#endif  // OARLOCK_KERNELS_ONEDNN_DESC_H_
