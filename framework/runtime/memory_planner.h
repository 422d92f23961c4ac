#ifndef OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_
#define OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_

#include <memory>

#include "oarlock/framework/runtime/plan.h"

namespace oarlock::internal {

// Lets each output take over the storage of an input that dies at its step, where the kernel
// permits.
void GrantAliases(Executable& executable, ShapeRecorder& shapes);

// Gives every storage in the arena, and every step's scratch, an offset. If the plan was derived
// from a `previous` one whose layout still has room for everything, it gets that layout.
std::shared_ptr<const ArenaLayout> LayOutArena(const Plan& plan, const Plan* previous = nullptr);

// These return whether two tensors span as many bytes, and whether a step may write an output over
// a storage that it reads. What they find to be so must be so for other shapes too.
bool AssumeSameSize(ShapeRecorder& shapes, Variable<TensorDesc> a, Variable<TensorDesc> b);
bool AssumeMayOverwrite(const Executable& executable, ShapeRecorder& shapes, const Step& step,
                        int output, int storage);

ArenaLayout::Room RoomFor(const TensorDesc& desc);

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_RUNTIME_MEMORY_PLANNER_H_
