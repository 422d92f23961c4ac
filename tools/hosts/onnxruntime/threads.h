// Oarlock's kernels run on ONNX Runtime's intra-op pool, which only a running node can reach.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_THREADS_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_THREADS_H_

#include <onnxruntime_cxx_api.h>

#include "oarlock/tools/hosts/c/oarlock.h"

namespace oarlock::ort {

// The pool of the node that the calling thread runs. Outside a node, it is that thread alone.
oarlock_thread_pool IntraOpPool();

// Says which node the calling thread runs, for as long as it lives.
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
