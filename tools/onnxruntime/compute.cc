#include "oarlock/tools/onnxruntime/compute.h"

#include <cstring>
#include <exception>
#include <functional>
#include <latch>
#include <thread>
#include <utility>
#include <vector>

#include "oarlock/tools/onnxruntime/status.h"
#include "oarlock/tools/onnxruntime/subgraph.h"

namespace oarlock::ort {
namespace {

// Each pool's idle threads spin, and would take the cores from the other's. So while `work` runs on
// this thread, ONNX Runtime's are given tasks in which they sleep.
void RunAlone(const Ort::KernelContext& context, const std::function<void()>& work) {
  struct Turn {
    const std::function<void()>& work;
    std::thread::id caller = std::this_thread::get_id();
    std::latch over{1};
    std::exception_ptr failure;

    void Task() {
      if (std::this_thread::get_id() != caller) return over.wait();
      if (over.try_wait()) return;
      try {
        work();
      } catch (...) {
        failure = std::current_exception();
      }
      over.count_down();
    }
  } turn{work};
  // More tasks than any pool has threads, so that one is left for the caller.
  constexpr size_t kTasks = 2048;
  context.ParallelFor([](void* self, size_t) { static_cast<Turn*>(self)->Task(); }, kTasks, 0,
                      &turn);
  if (turn.failure) std::rethrow_exception(turn.failure);
}

}  // namespace

CompiledNode::CompiledNode(const oarlock_context* context, handles::Owned<oarlock_session> session,
                           bool takes_turns)
    : OrtNodeComputeInfo{ORT_API_VERSION},
      context_(context),
      session_(std::move(session)),
      takes_turns_(takes_turns) {
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return Guard([&] { static_cast<const CompiledNode*>(self)->Run(Ort::KernelContext(context)); });
  };
}

void CompiledNode::Run(const Ort::KernelContext& context) const {
  if (!session_) return;
  std::vector<std::vector<int64_t>> shapes(context.GetInputCount());
  std::vector<DLTensor> inputs(shapes.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Ort::ConstValue value = context.GetInput(i);
    const auto info = value.GetTensorTypeAndShapeInfo();
    shapes[i] = info.GetShape();
    inputs[i] = {const_cast<void*>(value.GetTensorRawData()),
                 {kDLCPU, 0},
                 static_cast<int32_t>(shapes[i].size()),
                 DlpackType(info.GetElementType()).value_or(DLDataType()),
                 shapes[i].data()};
  }
  std::vector<handles::Result> results;
  if (takes_turns_) {
    RunAlone(context, [&] {
      results = handles::Run(session_.get(), inputs);
      handles::Check(oarlock_rest_threads(context_));
    });
  } else {
    results = handles::Run(session_.get(), inputs);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const DLTensor& result = results[i]->dl_tensor;
    Ort::UnownedValue output = context.GetOutput(i, result.shape, result.ndim);
    const auto expected = DlpackType(output.GetTensorTypeAndShapeInfo().GetElementType());
    if (!expected || expected->code != result.dtype.code || expected->bits != result.dtype.bits)
      throw std::runtime_error("Oarlock's result has another type than the model declares");
    if (const size_t bytes = output.GetTensorSizeInBytes())
      std::memcpy(output.GetTensorMutableRawData(), result.data, bytes);
  }
}

}  // namespace oarlock::ort
