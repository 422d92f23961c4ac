#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_

#include <onnxruntime_cxx_api.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::ort {

// A session as one of ONNX Runtime's nodes.
class CompiledNode : public OrtNodeComputeInfo {
 public:
  // `fused` stands for `graph` in the model.
  CompiledNode(const oarlock_context* context, const Ort::ConstGraph& graph,
               const Ort::ConstNode& fused);

 private:
  // The first run makes it. Only then do the constants show as they are in the end, with those that
  // the session's options replace.
  const oarlock_session* Session(const Ort::KernelContext& context);
  void Run(const Ort::KernelContext& context);

  const oarlock_context* context_;
  std::string model_;  // Empty if nothing reads the node's results.
  // Which of the node's inputs are the session's, and which are its constants.
  std::vector<size_t> inputs_;
  std::map<std::string, size_t> constants_;
  std::mutex loading_;
  handles::Owned<oarlock_session> session_;
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_
