// Declares the object that ONNX Runtime calls to run a set of nodes that Oarlock has claimed.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_

#include <onnxruntime_cxx_api.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::ort {

// Presents an Oarlock session to ONNX Runtime as one node.
class CompiledNode : public OrtNodeComputeInfo {
 public:
  // `graph` holds the claimed nodes, and `fused` is the node that replaces them in the model.
  CompiledNode(const oarlock_context* context, const Ort::ConstGraph& graph,
               const Ort::ConstNode& fused);

 private:
  // Returns the session, which the first run creates. Only then does ONNX Runtime show the final
  // constants, including those that its session options replace.
  const oarlock_session* Session(const Ort::KernelContext& context);
  void Run(const Ort::KernelContext& context);

  const oarlock_context* context_;
  std::string model_;  // This serialised model is empty if nothing reads the node's results.
  // These say which of the node's inputs are the session's inputs, and which are its constants.
  std::vector<size_t> inputs_;
  std::map<std::string, size_t> constants_;
  std::mutex loading_;
  handles::Owned<oarlock_session> session_;
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_
