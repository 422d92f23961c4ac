#include "oarlock/framework/core/tensor_key.h"

#include <array>

#include "oarlock/framework/core/attribute.h"

namespace oarlock::internal {

void AppendTensorKey(std::string& key, const Tensor& tensor) {
  // One append, since every eager call pays for this.
  std::array<int64_t, 2 * kMaxRank + 2> words;
  const Block block = tensor.layout().block();
  words[0] = tensor.dims().size() | static_cast<int>(tensor.dtype()) << 4 | (block.axis + 1) << 12 |
             block.size << 16;
  words[1] = static_cast<int64_t>(TensorAccess::ConstantId(tensor));
  size_t count = 2;
  for (int axis = 0; axis < tensor.dims().size(); ++axis) {
    words[count++] = tensor.dims()[axis];
    words[count++] = tensor.layout().strides()[axis];
  }
  key.append(reinterpret_cast<const char*>(words.data()), count * sizeof(int64_t));
}

void AppendContentKey(std::string& key, const Tensor& tensor) {
  AppendKey(key, tensor.dtype());
  AppendKey(key, tensor.dims());
  AppendKey(key, std::string_view(tensor.ToRowMajor().raw<char>(),
                                  tensor.size() * SizeOf(tensor.dtype())));
}

void AppendConstantKey(std::string& key, const Tensor& constant) {
  const bool small = constant.size() <= kSmallConstant;
  AppendKey(key, small);
  small ? AppendContentKey(key, constant) : AppendTensorKey(key, constant);
}

}  // namespace oarlock::internal
