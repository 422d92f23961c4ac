// Converts the plugin's exceptions to ONNX Runtime's statuses.

#ifndef OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_STATUS_H_
#define OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_STATUS_H_

#include <onnxruntime_cxx_api.h>

#include <exception>
#include <new>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::ort {

// Each entry point of the plugin starts with this. It returns null on success.
inline OrtStatus* InitApi(const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr)
    return base->GetApi(1)->CreateStatus(ORT_FAIL, "Oarlock needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  return nullptr;
}

// Runs a function that ONNX Runtime has called, and turns an exception into its status.
template <class Body>
OrtStatus* Guard(const Body& body) noexcept try {
  body();
  return nullptr;
} catch (const handles::Failure& failure) {
  const bool callers_fault =
      failure.status == OARLOCK_INVALID_ARGUMENT || failure.status == OARLOCK_INVALID_OPTION;
  return Ort::GetApi().CreateStatus(failure.status == OARLOCK_UNSUPPORTED ? ORT_NOT_IMPLEMENTED
                                    : callers_fault                       ? ORT_INVALID_ARGUMENT
                                                                          : ORT_EP_FAIL,
                                    failure.what());
} catch (const std::bad_alloc&) {
  return Ort::GetApi().CreateStatus(ORT_EP_FAIL, "out of memory");
} catch (const std::exception& error) {
  return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
}

}  // namespace oarlock::ort

#endif  // OARLOCK_TOOLS_HOSTS_ONNXRUNTIME_STATUS_H_
