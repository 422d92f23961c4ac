// Wraps DLPack tensors as Tensors without copying them, and exports results the other way.

#include "oarlock/tools/hosts/c/tensors.h"

#include <array>
#include <functional>
#include <memory>
#include <numeric>
#include <utility>

#include "oarlock/layout/loops.h"
#include "oarlock/tools/hosts/c/boundary.h"

namespace oarlock::c_api {
namespace {

bool HoldsOnlyZerosAndOnes(const Tensor& bools) {
  const std::vector<internal::Loop> loops =
      internal::CompactLoops(std::array<Geometry, 1>{bools.desc()});
  const int64_t stride = loops.back().strides[0];
  uint8_t bits = 0;
  internal::ForEachRun(loops, 0, bools.size(), [&](const internal::Offsets& at, int64_t count) {
    const uint8_t* first = bools.raw<uint8_t>() + at[0];
    if (stride == 1) {
      bits |= std::reduce(first, first + count, uint8_t{0}, std::bit_or<uint8_t>());
    } else {
      for (int64_t i = 0; i < count; ++i) bits |= first[i * stride];
    }
  });
  return bits <= 1;
}

// Returns bools in which every true is the byte 1, and copies them only if they hold other bytes. A
// broadcast axis is read once, and stays broadcast in the copy.
Tensor WithCanonicalBools(const Tensor& bools) {
  TensorDesc distinct = bools.desc();
  for (int axis = 0; axis < distinct.rank(); ++axis) {
    if (distinct.layout.strides()[axis] == 0) distinct.dims[axis] = 1;
  }
  const Tensor given = internal::TensorAccess::View(bools, distinct);
  if (HoldsOnlyZerosAndOnes(given)) return bools;
  Tensor copy = given.CopyTo(DenseLike(distinct));
  internal::NormalizeBools(copy);
  Dims strides = copy.layout().strides();
  for (int axis = 0; axis < distinct.rank(); ++axis) {
    if (distinct.dims[axis] != bools.dims()[axis]) strides[axis] = 0;
  }
  return internal::TensorAccess::View(copy, {bools.desc().type(), Layout(strides)});
}

}  // namespace

DLDataType ToDlpack(DType dtype) {
  // These follow the order of DType.
  constexpr std::array kStorageFloats = {kDLFloat8_e4m3fn,   kDLFloat8_e4m3fnuz, kDLFloat8_e5m2,
                                         kDLFloat8_e5m2fnuz, kDLFloat8_e8m0fnu,  kDLFloat6_e2m3fn,
                                         kDLFloat6_e3m2fn,   kDLFloat4_e2m1fn};
  const DLDataTypeCode code =
      internal::IsStorageFloat(dtype)
          ? kStorageFloats[static_cast<int>(dtype) - static_cast<int>(DType::kF8E4M3Fn)]
      : dtype == DType::kBF16            ? kDLBfloat
      : dtype == DType::kBool            ? kDLBool
      : IsFloat(dtype)                   ? kDLFloat
      : ToString(dtype).starts_with('u') ? kDLUInt
                                         : kDLInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(internal::BitsOf(dtype)), 1};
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
  const std::span<int64_t> shape = RequiredSpan(tensor.shape, tensor.ndim, "shape");
  const TensorType type{FromDlpack(tensor.dtype), Dims(shape.begin(), shape.end())};
  NumElements(type.dims);  // This throws for a negative dim, or a count that overflows.
  return type;
}

Tensor BorrowOutput(const DLTensor& tensor) {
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

Tensor Borrow(const DLTensor& tensor) {
  Tensor given = BorrowOutput(tensor);
  if (given.dtype() == DType::kBool && given.size() > 0) return WithCanonicalBools(given);
  return given;
}

std::vector<Tensor> Borrow(const DLTensor* tensors, size_t count) {
  std::vector<Tensor> all;
  for (const DLTensor& tensor : RequiredSpan(tensors, count, "inputs"))
    all.push_back(IsAllZero(tensor) ? Tensor() : Borrow(tensor));
  return all;
}

Tensor Placeholder(const TensorType& type) {
  return internal::TensorAccess::Make({type, Layout::RowMajor(type.dims)}, nullptr, nullptr);
}

DLTensor ViewOf(const Tensor& tensor) {
  return {.data = internal::TensorAccess::Data(tensor),
          .device = {kDLCPU, 0},
          .ndim = tensor.dims().size(),
          .dtype = ToDlpack(tensor.dtype()),
          .shape = const_cast<int64_t*>(tensor.dims().begin()),
          .strides = const_cast<int64_t*>(tensor.layout().strides().begin())};
}

void ExportTensors(std::vector<Tensor> tensors, DLManagedTensorVersioned** outputs) {
  struct Managed {
    Tensor held;
    DLManagedTensorVersioned tensor;
  };
  std::vector<std::unique_ptr<Managed>> made;
  made.reserve(tensors.size());
  for (Tensor& tensor : tensors) {
    // DLPack cannot describe a blocked layout, and the caller must not get write access to a
    // constant that a plan still uses. Both are copied.
    if (tensor.layout().blocked() || tensor.is_constant())
      tensor = tensor.CopyTo(internal::PlainLike(tensor.desc()));
    made.push_back(tensor.defined() ? std::make_unique<Managed>(std::move(tensor)) : nullptr);
  }
  // Nothing below can throw, so the caller gets either all of the outputs or none.
  for (std::unique_ptr<Managed>& one : made) {
    Managed* managed = one.release();
    if (managed == nullptr) {
      *outputs++ = nullptr;
      continue;
    }
    managed->tensor = {
        .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
        .manager_ctx = managed,
        .deleter =
            [](DLManagedTensorVersioned* self) { delete static_cast<Managed*>(self->manager_ctx); },
        .flags = internal::BitsOf(managed->held.dtype()) < 8
                     ? DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED
                     : 0,
        .dl_tensor = ViewOf(managed->held)};
    *outputs++ = &managed->tensor;
  }
}

}  // namespace oarlock::c_api
