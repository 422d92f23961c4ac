// Lets a running node see that RunOptions.terminate has been set.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_TERMINATION_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_TERMINATION_H_

#include <mutex>
#include <onnxruntime_cxx_api.h>

#include <chrono>

namespace oarlock::ort {

// Records the options of the run that the calling thread has started, or null once it has ended.
void SetCurrentRun(const OrtRunOptions* options);

// Reads the flag from a run's options. Any threads may share it.
class Probe {
 public:
  bool Refuses(const OrtRunOptions* options);

 private:
  std::once_flag made_;
  Ort::Env env_{nullptr};
  Ort::Session session_{nullptr};
};

// Watches the calling thread's run, for as long as one node takes.
class Termination {
 public:
  explicit Termination(Probe& probe) : probe_(probe) {}

  // Asking costs some microseconds, so this really asks only now and then.
  bool IsRequested();

 private:
  using Clock = std::chrono::steady_clock;
  Probe& probe_;
  Clock::time_point asked_ = Clock::now();
};

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_TERMINATION_H_
