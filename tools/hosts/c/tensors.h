// Between tensors and DLPack.

#ifndef OARLOCK_TOOLS_HOSTS_C_TENSORS_H_
#define OARLOCK_TOOLS_HOSTS_C_TENSORS_H_

#include <vector>

#include "oarlock/framework/core/tensor.h"
#include "oarlock/tools/hosts/c/boundary.h"

namespace oarlock::c_api {

DType FromDlpack(DLDataType dtype);
DLDataType ToDlpack(DType dtype);
TensorType TypeOf(const DLTensor& tensor);

// The caller's memory, to be written.
Tensor BorrowOutput(const DLTensor& tensor);
// The same to be read. Hosts take any byte but 0 for true, and kernels only 1, so bools that hold
// other bytes are copied.
Tensor Borrow(const DLTensor& tensor);
// One that is all zero gives a tensor that is not defined.
std::vector<Tensor> Borrow(const DLTensor* tensors, size_t count);

// A row-major tensor with no data.
Tensor Placeholder(const TensorType& type);

// It points into its argument.
DLTensor ViewOf(const Tensor& tensor);

// Throws unless the caller has room for exactly `count` results.
template <class T>
void CheckRoom(T* results, size_t room, size_t count) {
  OARLOCK_ENFORCE(room == count, "there are ", count, " outputs, but room for ", room);
  Array(results, count, "outputs");
}
// Gives them to the caller.
void HandOver(std::vector<Tensor> tensors, DLManagedTensorVersioned** outputs);

}  // namespace oarlock::c_api

#endif  // OARLOCK_TOOLS_HOSTS_C_TENSORS_H_
