#include "oarlock/framework/core/tensor.h"

#include <atomic>

#include "oarlock/layout/copy.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/platform/parallel.h"

namespace oarlock {

std::string ToString(const TensorType& type) { return internal::StrCat(type.dtype, type.dims); }

std::string ToString(const TensorDesc& desc) {
  return internal::StrCat(desc.type(), " ", LayoutName(desc));
}

Tensor Tensor::Empty(DType dtype, const Dims& dims) {
  return Empty(dtype, dims, Layout::RowMajor(dims));
}

Tensor Tensor::Empty(DType dtype, const Dims& dims, const Layout& layout) {
  const TensorDesc desc({dtype, dims}, layout);
  const internal::Extent extent = internal::ExtentOf(desc);
  const int64_t bytes = extent.size() * SizeOf(dtype);
  const std::shared_ptr<std::byte> memory = internal::Allocate(bytes);
  if (internal::IsPadded(desc)) std::fill_n(memory.get(), bytes, std::byte{0});
  return internal::TensorAccess::Make(desc, memory.get() - extent.begin * SizeOf(dtype), memory);
}

Tensor Tensor::Borrow(void* data, DType dtype, const Dims& dims) {
  return Borrow(data, dtype, dims, Layout::RowMajor(dims));
}

Tensor Tensor::Borrow(void* data, DType dtype, const Dims& dims, const Layout& layout,
                      std::shared_ptr<void> owner) {
  const TensorDesc desc({dtype, dims}, layout);
  const bool empty = internal::ExtentOf(desc).size() == 0;
  OARLOCK_ENFORCE(data != nullptr || empty, "the data of ", desc.type(), " is null");
  OARLOCK_ENFORCE(reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) == 0, "the data of ",
                  desc.type(), " is not aligned to its element size");
  return internal::TensorAccess::Make(desc, static_cast<std::byte*>(data), std::move(owner));
}

Tensor Tensor::CopyTo(const Layout& layout) const {
  OARLOCK_ENFORCE(defined_, "the tensor is not defined");
  Tensor copy = Empty(dtype(), dims(), layout);
  OARLOCK_ENFORCE(!internal::MayOverlapItself(copy.desc_), "cannot copy to ", copy.desc_,
                  ": its elements overlap");
  internal::LayoutCopy(desc_, layout, SizeOf(dtype()))(raw(), copy.data_);
  return copy;
}

Tensor Tensor::ToRowMajor() const {
  return IsRowMajor(desc_) ? *this : CopyTo(Layout::RowMajor(dims()));
}

Tensor Tensor::AsConstant() const {
  static std::atomic<uint64_t> next_id = 1;
  Tensor constant = *this;
  if (!is_constant()) constant.constant_id_ = next_id++;
  return constant;
}

Tensor internal::TensorAccess::AsEvictableConstant(Tensor tensor) {
  constexpr int64_t kLeastBytes = 64 << 10;  // Below this, too few whole pages would be saved.
  const int64_t bytes = tensor.size() * SizeOf(tensor.dtype());
  // The pages of a host's allocator may be locked or shared, so they are left alone.
  if (bytes >= kLeastBytes && !tensor.is_constant() && CurrentAllocator() == nullptr &&
      ExtentOf(tensor.desc()).end == tensor.size()) {
    auto memory = std::make_shared<EvictableMemory>(std::span(tensor.data_, bytes), tensor.owner_);
    tensor.evictable_ = memory.get();
    tensor.owner_ = std::move(memory);
  }
  return tensor.AsConstant();
}

std::vector<double> internal::ToDoubles(const Tensor& tensor) {
  const Tensor plain = tensor.ToRowMajor();
  std::vector<double> values(plain.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = LoadAsDouble(plain.dtype(), plain.raw() + i * SizeOf(plain.dtype()));
  return values;
}

ValueRange internal::RangeOf(const Tensor& tensor) {
  const Extent extent = ExtentOf(tensor.desc());
  if (extent.size() != tensor.size() || MayOverlapItself(tensor.desc()))
    return RangeOf(tensor.ToRowMajor());
  if (tensor.dtype() == DType::kBF16)
    return RangeOfBf16(tensor.raw<uint16_t>() + extent.begin, extent.size());
  return RangeOf(tensor.raw<float>() + extent.begin, extent.size());
}

void internal::NormalizeBools(Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  auto* bytes = tensor.mutable_raw<uint8_t>();
  std::replace_if(bytes, bytes + tensor.size(), [](uint8_t byte) { return byte > 1; }, 1);
}

Tensor internal::ScalarTensor(DType dtype, double value, int rank) {
  Tensor tensor = Tensor::Empty(dtype, Dims::Filled(rank, 1));
  StoreDouble(dtype, value, tensor.mutable_raw());
  return tensor;
}

void Tensor::CheckPlain(DType dtype) const {
  OARLOCK_ENFORCE(defined_, "the tensor is not defined");
  OARLOCK_ENFORCE(dtype == desc_.dtype, "cannot read ", desc_.type(), " as ", dtype);
  OARLOCK_ENFORCE(IsRowMajor(desc_), "the tensor is ", desc_,
                  ", not row-major: use ToRowMajor(), or raw() with layout()");
}

}  // namespace oarlock
