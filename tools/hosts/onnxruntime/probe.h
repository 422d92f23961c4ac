// Does two things for which ONNX Runtime has no function, by way of a session of one node.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PROBE_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PROBE_H_

#include <onnxruntime_cxx_api.h>

#include <mutex>

namespace oarlock::ort {

// Any threads may share a probe.
class Probe {
 public:
  // Returns whether RunOptions.terminate is set. A session then refuses to run.
  bool IsTerminated(const OrtRunOptions* options);

  // Returns a value that keeps the given one's memory alive, without a copy. An I/O binding hands
  // out such values for its outputs.
  Ort::Value Share(const Ort::ConstValue& value);

 private:
  Ort::Session& Session();

  std::once_flag made_;
  Ort::Env env_{nullptr};
  Ort::Session session_{nullptr};
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_PROBE_H_
