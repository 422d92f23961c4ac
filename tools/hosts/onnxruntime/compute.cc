// Runs a fused node as an Oarlock session, which reads and writes ONNX Runtime's own buffers.

#include "oarlock/tools/hosts/onnxruntime/compute.h"

#include <malloc.h>
#include <array>
#include <type_traits>

#include <algorithm>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <utility>

#include "oarlock/tools/hosts/onnxruntime/status.h"
#include "oarlock/tools/hosts/onnxruntime/subgraph.h"
#include "oarlock/tools/hosts/onnxruntime/threads.h"

namespace oarlock::ort {

namespace {

using Clock = std::chrono::steady_clock;

thread_local const OrtRunOptions* current_run = nullptr;

// Returns 0 if no dim is open, 1 if only the first is, and otherwise 2.
int32_t OpenAxes(const Ort::ConstValueInfo& value) {
  const std::vector<int64_t> shape = ShapeOf(value);
  if (shape.empty()) return TensorInfo(value).HasShape() ? 0 : 2;
  return std::count(shape.begin() + 1, shape.end(), -1) > 0 ? 2 : shape[0] < 0 ? 1 : 0;
}

// Returns whether a constant lies in a file, and only some of its rows are read in each run.
bool IsMappedTable(const Ort::ConstValueInfo& value) {
  Ort::ExternalInitializerInfo place{nullptr};
  Ort::ThrowOnError(value.GetExternalInitializerInfo(place));
  return place != nullptr && std::ranges::all_of(value.GetConsumers(), [](const auto& use) {
           return use.index == 0 && use.node.GetOperatorType().starts_with("Gather");
         });
}

void MakeConstant(oarlock_program* program, const std::string& name, const Ort::ConstValue& value,
                  bool copy) {
  std::vector<int64_t> shape;
  const DLTensor tensor = ViewOf(value, shape);
  handles::Check(oarlock_program_make_constant(program, name.c_str(), &tensor, copy ? 1 : 0));
}

// Answers the library's questions during one run. No exception may pass through the library.
struct Callbacks {
  static void* PlaceOutput(void* user, size_t i, const DLTensor* type) {
    return static_cast<Callbacks*>(user)->Catching([&](Callbacks& self) {
      Ort::UnownedValue output = self.context.GetOutput(i, type->shape, type->ndim);
      const auto expected = DlpackType(output.GetTensorTypeAndShapeInfo().GetElementType());
      if (!expected || expected->code != type->dtype.code || expected->bits != type->dtype.bits)
        throw std::runtime_error("Oarlock's result has another type than the model declares");
      return output.GetTensorMutableRawData();
    });
  }

  static int32_t IsCancelled(void* user) {
    Callbacks& self = *static_cast<Callbacks*>(user);
    constexpr std::chrono::milliseconds kInterval{20};  // Asking takes some microseconds.
    if (self.thrown) return 1;
    if (current_run == nullptr || Clock::now() - self.asked < kInterval) return 0;
    self.asked = Clock::now();
    return self.Catching([](Callbacks& own) { return own.probe.IsTerminated(current_run); }) ? 1
                                                                                             : 0;
  }

  template <class Body>
  std::invoke_result_t<Body, Callbacks&> Catching(const Body& body) try {
    return body(*this);
  } catch (...) {
    thrown = std::current_exception();
    return {};
  }

  const Ort::KernelContext& context;
  Probe& probe;
  Clock::time_point asked = Clock::now();
  std::exception_ptr thrown;
};

}  // namespace

void SetCurrentRun(const OrtRunOptions* options) { current_run = options; }

CompiledNode::CompiledNode(const oarlock_context* context, Probe& probe,
                           const Ort::ConstGraph& graph, const Ort::ConstNode& fused,
                           const std::set<std::string>& checked)
    : OrtNodeComputeInfo{ORT_API_VERSION},
      probe_(probe),
      has_outputs_(!fused.GetOutputs().empty()) {
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) {
    *state = nullptr;
    return Guard([&] { static_cast<CompiledNode*>(self)->TakeConstants(); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    const NodeScope scope(context);
    return Guard([&] { static_cast<CompiledNode*>(self)->Run(Ort::KernelContext(context)); });
  };
  if (!has_outputs_) return;

  std::map<std::string, Ort::ConstValueInfo> dropped;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& input : ReadBy(node)) {
      if (input.IsConstantInitializer()) dropped.emplace(input.GetName(), input);
    }
  }
  Values inputs = fused.GetInputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (dropped.erase(inputs[i].GetName()) > 0) {
      constants_.emplace(inputs[i].GetName(), i);
    } else {
      inputs_.push_back(i);
    }
  }
  // Oarlock chooses other kernels if a model has open dims. But the shapes that ONNX Runtime only
  // infers may be wrong, and cannot be declared. One more input says which of their dims are open.
  Shapes shapes;
  for (const size_t i : inputs_) {
    if (checked.contains(inputs[i].GetName())) shapes[inputs[i].GetName()] = ShapeOf(inputs[i]);
    open_axes_ = std::max(open_axes_, OpenAxes(inputs[i]));
  }
  if (open_axes_ > 0) shapes["\xff"].assign(open_axes_, -1);
  for (const auto& [name, value] : dropped) inputs.push_back(value);
  const Model model = ModelOf(graph, graph.GetNodes(), inputs, fused.GetOutputs(), shapes);
  program_ = handles::Load(context, nullptr, model.bytes.data(), model.bytes.size());
  for (const auto& [name, value] : model.hoisted) dropped_.emplace(name, probe.Share(value));
  for (const auto& [name, value] : dropped) {
    Ort::Value shared = probe.Share(ConstantOf(value));
    if (IsMappedTable(value)) {
      MakeConstant(program_.get(), name, mapped_.emplace_back(std::move(shared)).GetConst(),
                   /*copy=*/false);
    } else {
      dropped_.emplace(name, std::move(shared));
    }
  }
}

void CompiledNode::TakeConstants() {
  // The C library keeps what is freed in the middle of its heap until it is asked for it.
  constexpr size_t kBytesBetweenTrims = size_t{8} << 20;
  size_t freed = kBytesBetweenTrims;
  for (; !dropped_.empty(); dropped_.erase(dropped_.begin())) {
    if (freed >= kBytesBetweenTrims) {
      malloc_trim(0);
      freed = 0;
    }
    const auto& [name, value] = *dropped_.begin();
    MakeConstant(program_.get(), name, value.GetConst(), /*copy=*/true);
    freed += value.GetTensorSizeInBytes();
  }
}

const oarlock_session* CompiledNode::Session(const Ort::KernelContext& context) {
  std::call_once(created_, [&] {
    for (; !constants_.empty(); constants_.erase(constants_.begin())) {
      const auto& [name, i] = *constants_.begin();
      MakeConstant(program_.get(), name, context.GetInput(i), /*copy=*/false);
    }
    session_ = handles::MakeSession(program_.get());
    program_.reset();
  });
  return session_.get();
}

void CompiledNode::Run(const Ort::KernelContext& context) {
  if (!has_outputs_) return;
  std::vector<std::vector<int64_t>> shapes(inputs_.size());
  std::vector<DLTensor> inputs(shapes.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = ViewOf(context.GetInput(inputs_[i]), shapes[i]);
  std::array<int64_t, 2> empty{};
  if (open_axes_ > 0)
    inputs.push_back({nullptr, {kDLCPU, 0}, open_axes_, {kDLFloat, 32, 1}, empty.data()});
  Callbacks callbacks{context, probe_};
  try {
    handles::Run(Session(context), inputs,
                 {.cancelled = Callbacks::IsCancelled,
                  .user = &callbacks,
                  .place_output = Callbacks::PlaceOutput});
  } catch (const handles::Failure& failure) {
    if (failure.status != OARLOCK_CANCELLED) throw;
    if (!callbacks.thrown)
      throw std::runtime_error("Exiting due to terminate flag being set to true.");
  }
  if (callbacks.thrown) std::rethrow_exception(callbacks.thrown);
}

}  // namespace oarlock::ort
