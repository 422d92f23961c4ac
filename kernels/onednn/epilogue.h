// Divides the epilogue of a fused op between oneDNN and a second pass. The values that reach a
// post-op inside a primitive cannot be scanned beforehand, so oneDNN gets only the leading post-ops
// that it computes correctly for every value. The others follow in a second pass over the result.

#ifndef OARLOCK_KERNELS_ONEDNN_EPILOGUE_H_
#define OARLOCK_KERNELS_ONEDNN_EPILOGUE_H_

#include "oarlock/framework/ops/fused/fused.h"
#include "oarlock/kernels/onednn/algorithms.h"
#include "oarlock/kernels/onednn/backend.h"
#include "oarlock/platform/function_ref.h"

namespace oarlock::onednn::internal {

// Calls `prepare` with oneDNN's share of the epilogue, and adds the second pass to the kernel that
// it returns.
Prepared PrepareWithEpilogue(const Epilogue& epilogue, PrepareContext& p,
                             FunctionRef<Prepared(const Epilogue&, PrepareContext&)> prepare);

// Registers `prepare(base, epilogue, p)` for an op, and for its Fused and Int8 forms.
template <class Base>
void RegisterWithPostOps(Registry& registry, std::string_view name,
                         Prepared (*prepare)(const Base&, const Epilogue&, PrepareContext&)) {
  registry.AddKernel<Base>(
      kOnednnBackend, name, F32AndBf16(),
      [prepare](const Base& op, PrepareContext& p) { return prepare(op, {}, p); });
  const auto fused = [prepare](const auto& op, PrepareContext& p) {
    return PrepareWithEpilogue(op.epilogue, p, [&](const Epilogue& share, PrepareContext& head) {
      return prepare(op.base, share, head);
    });
  };
  registry.AddKernel<Fused<Base>>(kOnednnBackend, name, {DType::kF32}, fused);
  registry.AddKernel<Int8<Base>>(kOnednnBackend, name, {DType::kU8, DType::kI8}, fused);
}

}  // namespace oarlock::onednn::internal

#endif  // OARLOCK_KERNELS_ONEDNN_EPILOGUE_H_
