#include "oarlock/tools/c_api/tensors.h"

#include <memory>
#include <utility>

#include "oarlock/tools/c_api/boundary.h"

namespace oarlock::c_api {
namespace {

template <class Held>
void HandOverEach(const std::vector<Held>& all, DLManagedTensorVersioned** outputs) {
  struct Managed {
    Held held;
    DLManagedTensorVersioned tensor;
  };
  std::vector<std::unique_ptr<Managed>> made;
  made.reserve(all.size());
  for (const Held& held : all) made.push_back(std::make_unique<Managed>(held));
  for (std::unique_ptr<Managed>& one : made) {
    Managed* managed = one.release();
    managed->tensor = {
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .manager_ctx = managed,
        .deleter =
            [](DLManagedTensorVersioned* self) { delete static_cast<Managed*>(self->manager_ctx); },
        .dl_tensor = ViewOf(managed->held)};
    *outputs++ = &managed->tensor;
  }
}

DLTensor ViewOf(DType dtype, const Dims& dims) {
  return {.device = {kDLCPU, 0},
          .ndim = dims.size(),
          .dtype = ToDlpack(dtype),
          .shape = const_cast<int64_t*>(dims.begin())};
}

}  // namespace

DLDataType ToDlpack(DType dtype) {
  const DLDataTypeCode code = dtype == DType::kBF16              ? kDLBfloat
                              : dtype == DType::kBool            ? kDLBool
                              : IsFloat(dtype)                   ? kDLFloat
                              : ToString(dtype).starts_with('u') ? kDLUInt
                                                                 : kDLInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DType FromDlpack(DLDataType dtype) {
  static const std::vector<DType> all = internal::AllDTypes();
  for (const DType own : all) {
    const DLDataType other = ToDlpack(own);
    if (other.code == dtype.code && other.bits == dtype.bits && dtype.lanes == 1) return own;
  }
  Fail(ErrorCode::kUnsupported, "no dtype has DLPack's code ", dtype.code, ", ", dtype.bits,
       " bits and ", dtype.lanes, " lanes");
}

TensorType TypeOf(const DLTensor& tensor) {
  OARLOCK_ENFORCE(tensor.ndim >= 0, "a tensor's ndim is ", tensor.ndim);
  const std::span<int64_t> shape = Array(tensor.shape, tensor.ndim, "shape");
  const TensorType type{FromDlpack(tensor.dtype), Dims(shape.begin(), shape.end())};
  NumElements(type.dims);
  return type;
}

Tensor Borrow(const DLTensor& tensor) {
  if (tensor.device.device_type != kDLCPU)
    Fail(ErrorCode::kUnsupported, "a tensor's device type is ",
         static_cast<int>(tensor.device.device_type), ", not kDLCPU");
  const auto [dtype, dims] = TypeOf(tensor);
  auto* data = static_cast<std::byte*>(tensor.data);
  return Tensor::Borrow(data == nullptr ? data : data + tensor.byte_offset, dtype, dims,
                        tensor.strides == nullptr
                            ? Layout::RowMajor(dims)
                            : Layout(Dims(tensor.strides, tensor.strides + tensor.ndim)));
}

std::vector<Tensor> Borrow(const DLTensor* tensors, size_t count) {
  std::vector<Tensor> all;
  for (const DLTensor& tensor : Array(tensors, count, "inputs"))
    all.push_back(tensor.dtype.bits == 0 && tensor.data == nullptr ? Tensor() : Borrow(tensor));
  return all;
}

DLTensor ViewOf(const TensorType& type) { return ViewOf(type.dtype, type.dims); }

DLTensor ViewOf(const Tensor& tensor) {
  DLTensor view = ViewOf(tensor.dtype(), tensor.dims());
  view.data = internal::TensorAccess::Data(tensor);
  view.strides = const_cast<int64_t*>(tensor.layout().strides().begin());
  return view;
}

void HandOver(std::vector<Tensor> tensors, DLManagedTensorVersioned** outputs) {
  for (Tensor& tensor : tensors) {
    // DLPack has no blocks, and a plan keeps its constants.
    if (tensor.layout().blocked() || tensor.is_constant())
      tensor = tensor.CopyTo(internal::PlainLike(tensor.desc()));
  }
  HandOverEach(tensors, outputs);
}

void HandOver(const std::vector<TensorType>& types, DLManagedTensorVersioned** outputs) {
  HandOverEach(types, outputs);
}

}  // namespace oarlock::c_api
