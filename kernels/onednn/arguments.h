// Checks what a handler binds to a primitive, and names arguments and descriptors in messages.

#ifndef OARLOCK_KERNELS_ONEDNN_ARGUMENTS_H_
#define OARLOCK_KERNELS_ONEDNN_ARGUMENTS_H_

#include <string>
#include <vector>

#include "oarlock/kernels/onednn/handler.h"

namespace oarlock::onednn::internal {

// Gives text such as "DNNL_ARG_ATTR_SCALES | DNNL_ARG_SRC".
std::string ArgumentName(int id);

// Gives text such as "f32[2,3,4] channels_last".
std::string DescName(const dnnl::memory::desc& desc);

// Returns the descriptor of the memory that an input or an output is passed as. Throws if the
// primitive would misread the tensor, which oneDNN itself does without a word.
dnnl::memory::desc CheckedDesc(const dnnl::primitive_desc_base& pd, const Argument& argument,
                               const TensorDesc& tensor);

// Returns the names of the arguments that the primitive describes and that are not among `bound`.
// oneDNN also describes some that it does not need, so this only explains a call that has failed.
std::vector<std::string> UnboundArguments(const dnnl::primitive& primitive,
                                          const std::vector<dnnl_exec_arg_t>& bound);

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_ARGUMENTS_H_
