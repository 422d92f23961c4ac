// Defines the execution provider, and the factory through which ONNX Runtime finds it.

#include <onnxruntime_cxx_api.h>
#include <set>

#include <cstring>
#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "oarlock/tools/hosts/onnxruntime/compute.h"
#include "oarlock/tools/hosts/onnxruntime/cost.h"
#include "oarlock/tools/hosts/onnxruntime/options.h"
#include "oarlock/tools/hosts/onnxruntime/partition.h"
#include "oarlock/tools/hosts/onnxruntime/status.h"
#include "oarlock/tools/hosts/onnxruntime/support.h"
#include "oarlock/tools/hosts/onnxruntime/values.h"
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
      : OrtEp{ORT_API_VERSION},
        context_(ContextFor(options)),
        claims_all_(ClaimsAll(options)),
        replaced_(options),
        logger_(logger) {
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
    OnRunStart = [](OrtEp*, const OrtRunOptions* run) noexcept -> OrtStatus* {
      SetCurrentRun(run);
      return nullptr;
    };
    OnRunEnd = [](OrtEp*, const OrtRunOptions*, bool) noexcept -> OrtStatus* {
      SetCurrentRun(nullptr);
      return nullptr;
    };
    // The provider owns the compiled nodes, and frees them when it is destroyed.
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo**, size_t) noexcept {};
  }

 private:
  void Claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support) {
    const Ort::ConstNode parent = graph.GetParentNode();
    if (one_graph_only && (parent != nullptr || !nodes_.empty()))
      return Log("a graph", "ONNX Runtime before 1.24.4 lets a plugin compile only one");
    // A subgraph is offered before the graph around it, which may then take its node as a whole.
    if (parent != nullptr && WhyUnsupported(context_.get(), graph, parent).empty()) return;
    const Nodes nodes = graph.GetNodes();
    if (!HasDistinctNames(nodes)) return Log("a graph", "two of its names differ only after a NUL");
    checked_.clear();
    for (const Ort::ConstValueInfo& input : parent == nullptr ? graph.GetInputs() : Values())
      checked_.insert(input.GetName());
    std::vector<bool> supported;
    for (const Ort::ConstNode& node : nodes) {
      const std::string why = WhyUnsupported(context_.get(), graph, node);
      if (!why.empty()) Log(Describe(node), why);
      supported.push_back(why.empty());
    }
    for (const Nodes& set : Partition(nodes, supported)) {
      const bool is_whole_model = parent == nullptr && set.size() == nodes.size();
      if (claims_all_ || is_whole_model || IsWorthACut(set)) {
        Fuse(set, support);
      } else {
        Log(std::to_string(set.size()) + " nodes from " + Describe(set[0]),
            "they would not repay the cut");
      }
    }
  }

  void Fuse(const Nodes& set, OrtEpGraphSupportInfo* support) {
    OrtNodeFusionOptions fusion{ORT_API_VERSION, /*drop_constant_initializers=*/true};
    for (const Ort::ConstNode& node : set) {
      for (const Ort::ConstValueInfo& input : ReadBy(node)) {
        if (input.IsConstantInitializer() && replaced_.Contains(input.GetName()))
          fusion.drop_constant_initializers = false;
      }
    }
    const std::vector<const OrtNode*> nodes(set.begin(), set.end());
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(),
                                                                        nodes.size(), &fusion));
  }

  static std::string Describe(const Ort::ConstNode& node) {
    return node.GetOperatorType() + " '" + node.GetName() + "'";
  }

  CompiledNode* Build(const Ort::ConstGraph& graph, const Ort::ConstNode& fused) {
    return &nodes_.emplace_back(context_.get(), probe_, graph, fused, checked_);
  }

  void Log(const std::string& what, const std::string& why) const {
    ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_INFO, ("Oarlock leaves " + what + ": " + why).c_str());
  }

  handles::Owned<oarlock_context> context_;
  bool claims_all_;
  ReplacedConstants replaced_;
  Ort::Logger logger_;
  Probe probe_;
  // These are the inputs of the model, if the graph that was claimed last is its main graph. Its
  // sets are compiled next.
  std::set<std::string> checked_;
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
