// Oarlock's kernels run on ONNX Runtime's intra-op pool, which only a running node can reach.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_THREADS_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_THREADS_H_

#include <onnxruntime_cxx_api.h>

#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::ort {

// Returns a pool that forwards to the intra-op pool of the node that the calling thread is running.
// Outside a node, it runs all tasks on the calling thread.
oarlock_thread_pool IntraOpPool();

// Records which node the calling thread is running, for the lifetime of this object.
class NodeScope {
 public:
  explicit NodeScope(const OrtKernelContext* context);
  ~NodeScope();
  NodeScope(const NodeScope&) = delete;
  NodeScope& operator=(const NodeScope&) = delete;

 private:
  const OrtKernelContext* outer_;
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_THREADS_H_
