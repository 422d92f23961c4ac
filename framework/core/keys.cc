#include "oarlock/framework/core/keys.h"

namespace oarlock::internal {

TensorKey TensorKey::ByValue(const Tensor& tensor) {
  TensorKey key(tensor);
  key.layout = {};
  key.constant_id = 0;
  key.elements.emplace(tensor.ToRowMajor().raw<char>(), tensor.size() * SizeOf(tensor.dtype()));
  return key;
}

TensorKey TensorKey::ByValueIfSmall(const Tensor& tensor) {
  return tensor.is_constant() && tensor.size() <= kSmallConstant ? ByValue(tensor)
                                                                 : TensorKey(tensor);
}

}  // namespace oarlock::internal
