// Declares the object that ONNX Runtime calls to run a set of nodes that Oarlock has claimed.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_

#include <onnxruntime_cxx_api.h>
#include <set>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"
#include "oarlock/tools/hosts/onnxruntime/probe.h"

namespace oarlock::ort {

// Records the options of the run that the calling thread has started, or null once it has ended.
void SetCurrentRun(const OrtRunOptions* options);

// Presents an Oarlock session to ONNX Runtime as one node.
class CompiledNode : public OrtNodeComputeInfo {
 public:
  // `graph` holds the claimed nodes, and `fused` is the node that replaces them in the model. ONNX
  // Runtime is about to drop each constant that is no input of `fused`. `checked` names the values
  // whose shapes it checks on each run.
  CompiledNode(const oarlock_context* context, Probe& probe, const Ort::ConstGraph& graph,
               const Ort::ConstNode& fused, const std::set<std::string>& checked);

 private:
  // Copies the dropped constants, and frees each before the next, so that the weights are never in
  // memory twice. ONNX Runtime has let go of them by now, and a caller's buffers are still valid.
  void TakeConstants();
  // Returns the session, which the first run creates. Only then does ONNX Runtime show the
  // constants that its session options replace.
  const oarlock_session* Session(const Ort::KernelContext& context);
  void Run(const Ort::KernelContext& context);

  Probe& probe_;
  // These say which of the node's inputs are the session's inputs, and which are its constants.
  std::vector<size_t> inputs_;
  std::map<std::string, size_t> constants_;
  std::map<std::string, Ort::Value> dropped_;
  std::vector<Ort::Value> mapped_;  // The session reads these tables from their files.
  int32_t open_axes_ = 0;  // If it is not 0, the session has a last, empty input of this rank.
  bool has_outputs_;
  std::once_flag created_;
  handles::Owned<oarlock_program> program_;
  handles::Owned<oarlock_session> session_;
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_COMPUTE_H_
