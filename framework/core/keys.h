// The keys of the caches. They are hashed by absl::Hash.

#ifndef OARLOCK_FRAMEWORK_CORE_KEYS_H_
#define OARLOCK_FRAMEWORK_CORE_KEYS_H_

#include <optional>
#include <string>
#include <typeinfo>
#include <vector>

#include "oarlock/framework/core/tensor.h"

namespace oarlock::internal {

// An op's type and the values of its fields. Ops are structs of any type, so the fields are kept as
// their bytes. That also tells -0 from 0, and makes a NaN equal to itself.
class OpKey {
 public:
  // Empties the key for another op. It keeps its memory, so that a warm call allocates nothing.
  void Reset(const std::type_info& type) {
    type_ = &type;
    fields_.clear();
  }

  // Adds fields, each of which is a scalar, a list of scalars or the key of a nested op.
  template <class... Ts>
  void Add(const Ts&... fields) {
    (AddField(fields), ...);
  }

  bool operator==(const OpKey&) const = default;
  template <class H>
  friend H AbslHashValue(H h, const OpKey& key) {
    return H::combine(std::move(h), key.type_, key.fields_);
  }

 private:
  void AddField(const OpKey& nested) { Add(nested.type_, nested.fields_); }
  template <class T>
  void AddField(const T& field) {
    if constexpr (std::is_scalar_v<T>) {
      fields_.append(reinterpret_cast<const char*>(&field), sizeof(T));
    } else {
      // A list carries its length, so that two neighbours cannot trade elements.
      AddField(static_cast<uint32_t>(field.size()));
      fields_.append(reinterpret_cast<const char*>(std::to_address(field.begin())),
                     field.size() * sizeof(*field.begin()));
    }
  }

  const std::type_info* type_ = nullptr;
  std::string fields_;
};

// Constants of up to this many elements are known by their values, and larger ones by identity.
inline constexpr int64_t kSmallConstant = 16;

struct TensorKey {
  // Stands for the tensor's dtype, dims and layout, and for its identity if it is constant.
  explicit TensorKey(const Tensor& tensor)
      : dtype(tensor.dtype()),
        dims(tensor.dims()),
        layout(tensor.layout()),
        constant_id(TensorAccess::ConstantId(tensor)) {}
  // Stands for its dtype, dims and elements, wherever those lie.
  static TensorKey ByValue(const Tensor& tensor);
  // Knows a small constant by its value, so that equal ones match, and any other tensor as above.
  static TensorKey ByValueIfSmall(const Tensor& tensor);

  DType dtype;
  Dims dims;
  Layout layout;
  uint64_t constant_id;
  std::optional<std::string> elements;

  bool operator==(const TensorKey&) const = default;
  template <class H>
  friend H AbslHashValue(H h, const TensorKey& key) {
    h = H::combine(std::move(h), key.constant_id, key.elements);
    return H::combine_contiguous(std::move(h), key.dims.begin(), key.dims.size());
  }
};

// Names a tensor that is computed from constants, either by an op or by a kernel's own `recipe`.
struct DerivedKey {
  std::vector<TensorKey> sources;
  std::string recipe;
  OpKey op;

  bool operator==(const DerivedKey&) const = default;
  template <class H>
  friend H AbslHashValue(H h, const DerivedKey& key) {
    return H::combine(std::move(h), key.sources, key.recipe, key.op);
  }
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_CORE_KEYS_H_
