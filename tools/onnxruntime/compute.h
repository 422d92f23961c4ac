#ifndef OARLOCK_TOOLS_ONNXRUNTIME_COMPUTE_H_
#define OARLOCK_TOOLS_ONNXRUNTIME_COMPUTE_H_

#include <onnxruntime_cxx_api.h>

#include "oarlock/tools/c_api/handles.h"

namespace oarlock::ort {

// A session as one of ONNX Runtime's nodes.
class CompiledNode : public OrtNodeComputeInfo {
 public:
  // With `takes_turns`, ONNX Runtime has nodes of its own to run, on its own threads. A node whose
  // results nothing reads has no session.
  CompiledNode(const oarlock_context* context, handles::Owned<oarlock_session> session,
               bool takes_turns);

 private:
  void Run(const Ort::KernelContext& context) const;

  const oarlock_context* context_;
  handles::Owned<oarlock_session> session_;
  bool takes_turns_;
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_ONNXRUNTIME_COMPUTE_H_
