// Converts between Tensor and DLPack's tensors.

#ifndef OARLOCK_TOOLS_HOSTS_C_TENSORS_H_
#define OARLOCK_TOOLS_HOSTS_C_TENSORS_H_

#include <vector>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/tools/hosts/c/boundary.h"

namespace oarlock::c_api {

DType FromDlpack(DLDataType dtype);
DLDataType ToDlpack(DType dtype);
TensorType TypeOf(const DLTensor& tensor);

// Wraps the caller's memory for writing, without a copy.
Tensor BorrowOutput(const DLTensor& tensor);
// Wraps the caller's memory for reading. Hosts take any nonzero byte for true but kernels take only
// 1, so bools that hold other bytes are copied.
Tensor Borrow(const DLTensor& tensor);
inline bool IsAllZero(const DLTensor& tensor) {
  return tensor.dtype.bits == 0 && tensor.data == nullptr;
}
// Wraps a list of inputs. A DLTensor that is all zero becomes an undefined Tensor.
std::vector<Tensor> Borrow(const DLTensor* tensors, size_t count);

// Returns a row-major tensor that has a type but no data.
Tensor Placeholder(const TensorType& type);

// Returns a DLTensor that points to the tensor's data, dims and strides. The Tensor object itself
// must outlive it.
DLTensor ViewOf(const Tensor& tensor);

// Throws unless the caller has room for exactly `count` results.
template <class T>
void CheckOutputCount(T* results, size_t room, size_t count) {
  OARLOCK_ENFORCE(room == count, "there are ", count, " outputs, but room for ", room);
  RequiredSpan(results, count, "outputs");
}
// Passes ownership of the tensors to the caller, who frees each with its deleter. One that is not
// defined becomes null.
void ExportTensors(std::vector<Tensor> tensors, DLManagedTensorVersioned** outputs);

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_HOSTS_C_TENSORS_H_
