// Implements oarlock_thread_pool with ONNX Runtime's KernelContext_ParallelFor.

#include "oarlock/tools/hosts/onnxruntime/threads.h"

#include <utility>

namespace oarlock::ort {
namespace {

thread_local const OrtKernelContext* running = nullptr;

void Run(void*, int32_t count, oarlock_task task, void* data) {
  using Job = std::pair<oarlock_task, void*>;
  Job job(task, data);
  const auto one = [](void* given, size_t i) {
    const Job& own = *static_cast<Job*>(given);
    own.first(own.second, static_cast<int32_t>(i));
  };
  // ONNX Runtime fails only before it has started any task, so the loop below repeats none.
  if (running != nullptr &&
      Ort::Status(Ort::GetApi().KernelContext_ParallelFor(running, one, count, 0, &job)).IsOK())
    return;
  for (int32_t i = 0; i < count; ++i) task(data, i);
}

}  // namespace

// `threads` stays 0, because ONNX Runtime does not tell a plugin the size of its pool.
oarlock_thread_pool IntraOpPool() { return {.size = sizeof(oarlock_thread_pool), .run = Run}; }

NodeScope::NodeScope(const OrtKernelContext* context) : outer_(std::exchange(running, context)) {}

NodeScope::~NodeScope() { running = outer_; }

}  // namespace oarlock::ort
