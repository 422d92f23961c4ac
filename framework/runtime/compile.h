#ifndef OARLOCK_FRAMEWORK_RUNTIME_COMPILE_H_
#define OARLOCK_FRAMEWORK_RUNTIME_COMPILE_H_

#include <memory>
#include <span>

#include "oarlock/framework/runtime/planner.h"

namespace oarlock::internal {

// All that a plan depends on, beyond its program and its context.
struct Signature {
  const Stage& stage;
  // Only their dtypes, dims and layouts count, and the values of those that are constant.
  std::span<const Tensor* const> inputs;
  const KnownValues& known;
  const OutputPolicy& outputs;
  // An eager call runs its op as it was asked to, with no folding and no patterns.
  bool optimize = true;
};

// Turns one stage of a program into a plan. Every Session and every Eager compiles here.
std::shared_ptr<const Plan> Compile(const StagedProgram& program, const Signature& signature,
                                    const CompileContext& context);

// Binds the executable of a plan to other shapes, by running its shape program. It returns null if
// they do not fit, which includes shapes that are wrong: compiling them then gives the error.
std::shared_ptr<const Plan> Rebind(const Plan& from, const Signature& signature,
                                   const CompileContext& context);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_COMPILE_H_
