// Finds the converter for a node that a host serves, with a converter or an op of its own.

#ifndef OARLOCK_FRAMEWORK_ONNX_CONVERTERS_HOST_NODES_H_
#define OARLOCK_FRAMEWORK_ONNX_CONVERTERS_HOST_NODES_H_

#include <memory>
#include <string>

#include "oarlock/framework/onnx/extensions.h"

namespace oarlock::internal {

class HostNodes {
 public:
  explicit HostNodes(const OnnxExtensions& extensions);

  // Takes a node's name, as OnnxExtensions spells it. The result is empty if the host has nothing.
  OnnxConverter Find(const std::string& name) const;

 private:
  const OnnxExtensions& extensions_;
  std::shared_ptr<const Registry> registry_;
};

}  // namespace oarlock::internal

#endif  // OARLOCK_FRAMEWORK_ONNX_CONVERTERS_HOST_NODES_H_
