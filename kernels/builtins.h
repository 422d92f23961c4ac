// Provides the registries that hold the built-in ops and kernels, and the macros that add to the
// default one.

#ifndef OARLOCK_KERNELS_BUILTINS_H_
#define OARLOCK_KERNELS_BUILTINS_H_

#include <memory>

#include "oarlock/framework/core/registry.h"
#include "oarlock/kernels/backend_names.h"

namespace oarlock {

// Returns a new registry with the built-in ops, backends and kernels, to which a host can add its
// own.
Registry BuiltinRegistry();

// Returns the shared registry with the built-ins and everything that the OARLOCK_REGISTER macros
// have added. It is created on first use, and nothing can be added after that.
std::shared_ptr<const Registry> DefaultRegistry();

}  // namespace oarlock

#define OARLOCK_INTERNAL_PASTE_(a, b) a##b
#define OARLOCK_INTERNAL_PASTE(a, b) OARLOCK_INTERNAL_PASTE_(a, b)
#define OARLOCK_INTERNAL_REGISTER(is_kernel, ...)                                               \
  [[maybe_unused]] static const bool OARLOCK_INTERNAL_PASTE(oarlock_registered_, __COUNTER__) = \
      ::oarlock::internal::RecordAddition([](::oarlock::Registry& registry) { __VA_ARGS__; },   \
                                          is_kernel)

// These macros call Registry::AddOp and AddKernel on the default registry. Use them at namespace
// scope. A library that uses them needs `alwayslink = True`, or the linker drops them.
#define OARLOCK_REGISTER_OP(Op) OARLOCK_INTERNAL_REGISTER(false, registry.AddOps<Op>())

// The C++ element types come last: OARLOCK_REGISTER_KERNEL(Cube, "native", CubeKernel, float).
#define OARLOCK_REGISTER_KERNEL(Op, backend, function, ...) \
  OARLOCK_INTERNAL_REGISTER(                                \
      true, registry.AddKernel<Op>(backend, #function,      \
                                   ::oarlock::internal::Types<__VA_ARGS__>::DTypes(), function))

#endif  // OARLOCK_KERNELS_BUILTINS_H_
