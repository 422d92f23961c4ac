// Defines the execution provider, and the factory through which ONNX Runtime finds it.

#include <onnxruntime_cxx_api.h>

#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/compute.h"
#include "oarlock/tools/hosts/onnxruntime/options.h"
#include "oarlock/tools/hosts/onnxruntime/partition.h"
#include "oarlock/tools/hosts/onnxruntime/status.h"
#include "oarlock/tools/hosts/onnxruntime/subgraph.h"
#include "oarlock/tools/version.h"

namespace oarlock::ort {
namespace {

// Before 1.24.4, ONNX Runtime restarts the numbering of fused nodes in each graph, so their names
// clash if a plugin compiles more than one graph.
bool one_graph_only = false;

// Returns whether the values' names are still distinct as C strings. ONNX Runtime gives a plugin
// its names in that form, which cuts them off at the first NUL.
bool HasDistinctNames(const std::vector<Ort::ConstNode>& nodes) {
  std::unordered_map<std::string, const OrtValueInfo*> values;
  for (const Ort::ConstNode& node : nodes) {
    for (const auto& list : {node.GetInputs(), node.GetOutputs()}) {
      for (const Ort::ConstValueInfo& value : list) {
        const OrtValueInfo* own = value;
        if (own != nullptr && values.emplace(value.GetName(), own).first->second != own)
          return false;
      }
    }
  }
  return true;
}

// The execution provider of one ONNX Runtime session. It claims nodes and compiles them.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* options, const OrtLogger* logger)
      : OrtEp{ORT_API_VERSION}, context_(ContextFor(options)), logger_(logger) {
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph,
                       OrtEpGraphSupportInfo* support) noexcept {
      return Guard([&] { static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), support); });
    };
    Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** compiled, OrtNode**) noexcept {
      return Guard([&] {
        for (size_t i = 0; i < count; ++i)
          compiled[i] = static_cast<Provider*>(self)->Build(Ort::ConstGraph(graphs[i]),
                                                            Ort::ConstNode(fused[i]));
      });
    };
    // The provider owns the compiled nodes, and frees them when it is destroyed.
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {};
  }

 private:
  void Claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support) {
    if (one_graph_only && (graph.GetParentNode() != nullptr || !nodes_.empty()))
      return Log("a graph", "ONNX Runtime before 1.24.4 lets a plugin compile only one");
    const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
    if (!HasDistinctNames(nodes)) return Log("a graph", "two of its names differ only after a NUL");
    const auto claims = [&](const Ort::ConstNode& node) {
      const std::string why = WhyUnclaimed(context_.get(), node);
      if (!why.empty()) Log(node.GetOperatorType() + " '" + node.GetName() + "'", why);
      return why.empty();
    };
    const OrtNodeFusionOptions fusion{ORT_API_VERSION, /*drop_constant_initializers=*/false};
    for (const std::vector<const OrtNode*>& set : Partition(nodes, claims))
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, set.data(),
                                                                          set.size(), &fusion));
  }

  CompiledNode* Build(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) {
    return &nodes_.emplace_back(context_.get(), graph, fused);
  }

  void Log(const std::string& what, const std::string& why) const {
    ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_INFO, ("Oarlock leaves " + what + ": " + why).c_str());
  }

  handles::Owned<oarlock_context> context_;
  Ort::Logger logger_;
  std::deque<CompiledNode> nodes_;
};

// Creates providers. Every tensor is in ordinary CPU memory, so there is no allocator, data
// transfer or stream.
struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{ORT_API_VERSION} {
    GetName = [](const OrtEpFactory*) noexcept { return kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Oarlock"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return kVersion; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* devices,
                             size_t count, OrtEpDevice** supported, size_t room,
                             size_t* found) noexcept -> OrtStatus* {
      *found = 0;
      for (size_t i = 0; i < count && room > 0; ++i) {
        if (Ort::ConstHardwareDevice(devices[i]).Type() != OrtHardwareDeviceType_CPU) continue;
        *found = 1;
        return Guard([&] {
          Ort::ThrowOnError(
              Ort::GetEpApi().CreateEpDevice(self, devices[i], nullptr, nullptr, supported));
        });
      }
      return nullptr;
    };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*,
                  size_t, const OrtSessionOptions* options, const OrtLogger* logger,
                  OrtEp** provider) noexcept {
      return Guard([&] { *provider = std::make_unique<Provider>(options, logger).release(); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
      delete static_cast<Provider*>(provider);
    };
    CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                         OrtAllocator** allocator) noexcept -> OrtStatus* {
      *allocator = nullptr;
      return nullptr;
    };
    ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
      *transfer = nullptr;
      return nullptr;
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }
};

}  // namespace
}  // namespace oarlock::ort

extern "C" OrtStatus* CreateEpFactories(const char*, const OrtApiBase* base, const OrtLogger*,
                                        OrtEpFactory** factories, size_t room, size_t* count) {
  if (OrtStatus* failure = oarlock::ort::InitApi(base)) return failure;
  oarlock::ort::one_graph_only = strverscmp(base->GetVersionString(), "1.24.4") < 0;
  *count = room > 0 ? 1 : 0;
  return oarlock::ort::Guard([&] {
    if (room > 0) factories[0] = new oarlock::ort::Factory();
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<oarlock::ort::Factory*>(factory);
  return nullptr;
}
