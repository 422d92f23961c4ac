#ifndef OARLOCK_FRAMEWORK_CORE_TENSOR_H_
#define OARLOCK_FRAMEWORK_CORE_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "oarlock/framework/core/evictable.h"
#include "oarlock/layout/layout.h"
#include "oarlock/platform/dtype.h"
#include "oarlock/platform/value_range.h"

namespace oarlock {

// A tensor's dtype and dims, without its layout. This is all that an op's definition sees.
struct TensorType {
  DType dtype = DType::kF32;
  Dims dims;

  int rank() const { return dims.size(); }
  bool operator==(const TensorType&) const = default;
};

// A tensor's dtype, dims and layout, without its data. This is what a kernel is prepared for.
struct TensorDesc : Geometry {
  DType dtype = DType::kF32;

  TensorDesc() = default;
  TensorDesc(const TensorType& type, const Layout& placed)
      : Geometry{type.dims, placed}, dtype(type.dtype) {}
  TensorType type() const { return {dtype, dims}; }
};

// These give text such as "f32[2,3]" and "f32[2,3] row_major".
std::string ToString(const TensorType& type);
std::string ToString(const TensorDesc& desc);

namespace internal {
struct TensorAccess;
}

// A tensor is logical dims, a layout and memory. Copies of a Tensor share its memory.
class Tensor {
 public:
  // Makes a placeholder that is not defined().
  Tensor() = default;

  // Allocates a tensor, row-major by default. Its elements are not initialised, but the padding of
  // a blocked layout is zero.
  static Tensor Empty(DType dtype, const Dims& dims);
  static Tensor Empty(DType dtype, const Dims& dims, const Layout& layout);

  // Wraps the caller's memory without copying it. `data` points at the element with index zero. It
  // must outlive the tensor's uses, unless `owner` keeps it alive.
  static Tensor Borrow(void* data, DType dtype, const Dims& dims);
  static Tensor Borrow(void* data, DType dtype, const Dims& dims, const Layout& layout,
                       std::shared_ptr<void> owner = nullptr);

  // Makes a row-major copy of `values`.
  template <class T>
  static Tensor FromVector(const Dims& dims, const std::vector<T>& values) {
    OARLOCK_ENFORCE(static_cast<int64_t>(values.size()) == NumElements(dims), "shape ", dims,
                    " does not hold ", values.size(), " values");
    Tensor tensor = Empty(DTypeOf<T>(), dims);
    std::copy(values.begin(), values.end(), tensor.mutable_data<T>());
    return tensor;
  }

  bool defined() const { return defined_; }
  const TensorDesc& desc() const { return desc_; }
  DType dtype() const { return desc_.dtype; }
  const Dims& dims() const { return desc_.dims; }
  const Layout& layout() const { return desc_.layout; }
  int64_t size() const { return NumElements(desc_.dims); }

  // These return the elements in logical order. They throw unless the tensor is row-major and holds
  // T, so that code which knows nothing of layouts cannot misread one.
  template <class T>
  const T* data() const {
    CheckPlain(DTypeOf<T>());
    return raw<T>();
  }
  template <class T>
  T* mutable_data() {
    CheckPlain(DTypeOf<T>());
    return mutable_raw<T>();
  }

  // These point at the element with index zero, and check neither dtype nor layout. They are for
  // code that follows layout() itself.
  template <class T = std::byte>
  const T* raw() const {
    if (evictable_ != nullptr) evictable_->Touch();
    return reinterpret_cast<const T*>(data_);
  }
  template <class T = std::byte>
  T* mutable_raw() {
    OARLOCK_ENFORCE(!is_constant(), "a constant tensor cannot be written");
    return reinterpret_cast<T*>(data_);
  }

  // Copies the elements in logical order, from any layout.
  template <class T>
  std::vector<T> ToVector() const {
    const Tensor plain = ToRowMajor();
    return {plain.data<T>(), plain.data<T>() + size()};
  }

  // Copies the tensor to new memory in this layout.
  Tensor CopyTo(const Layout& layout) const;
  // Returns this tensor if it is row-major, and else a copy that is.
  Tensor ToRowMajor() const;

  // Returns the same memory with a promise that it will never change, so that kernels may pack it
  // once. Caches know a constant by an identity, and each call on a tensor that is not yet constant
  // makes a new one.
  Tensor AsConstant() const;
  bool is_constant() const { return constant_id_ != 0; }

 private:
  friend struct internal::TensorAccess;

  void CheckPlain(DType dtype) const;

  TensorDesc desc_;
  std::byte* data_ = nullptr;
  std::shared_ptr<void> owner_;
  internal::EvictableMemory* evictable_ = nullptr;  // If it is set, it is the owner.
  uint64_t constant_id_ = 0;
  bool defined_ = false;
};

namespace internal {

// Copies the elements of any dtype and layout, in logical order.
std::vector<double> ToDoubles(const Tensor& tensor);

// Scans the elements of an f32 or bf16 tensor in any layout.
ValueRange RangeOf(const Tensor& tensor);

// Makes every true element 1, as kernels expect, since a file may hold any byte for true. The
// tensor must be dense. Other dtypes are left alone.
void NormalizeBools(Tensor& tensor);

// Makes a tensor of one element, with `rank` dims of 1.
Tensor ScalarTensor(DType dtype, double value, int rank = 0);

// Gives the runtime access to a tensor without the checks that it has already made while planning.
struct TensorAccess {
  static uint64_t ConstantId(const Tensor& tensor) { return tensor.constant_id_; }
  static EvictableMemory* Evictable(const Tensor& tensor) { return tensor.evictable_; }
  // Returns a dense tensor, to which nobody else has a pointer, as a constant that may be evicted.
  static Tensor AsEvictableConstant(Tensor tensor);
  // Unlike Tensor::raw, this does not bring evicted memory back.
  static std::byte* Data(const Tensor& tensor) { return tensor.data_; }
  static void Rebind(Tensor& tensor, std::byte* data) { tensor.data_ = data; }

  static Tensor Make(const TensorDesc& desc, std::byte* data, std::shared_ptr<void> owner) {
    Tensor tensor;
    tensor.desc_ = desc;
    tensor.data_ = data;
    tensor.owner_ = std::move(owner);
    tensor.defined_ = true;
    return tensor;
  }

  // Describes the same memory in another way. A view of a constant keeps its identity.
  static Tensor View(Tensor base, const TensorDesc& desc) {
    base.desc_ = desc;
    return base;
  }
};

}  // namespace internal
}  // namespace oarlock

#endif  // OARLOCK_FRAMEWORK_CORE_TENSOR_H_
