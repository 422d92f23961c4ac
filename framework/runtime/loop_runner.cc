#include "oarlock/framework/runtime/loop_runner.h"

#include <algorithm>
#include <utility>

#include "oarlock/framework/runtime/executor.h"
#include "oarlock/framework/runtime/staged_run.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

// These are places among the inputs of a loop and of its body.
constexpr int kCounter = 0;
constexpr int kCondition = 1;
constexpr int kFirstCarried = 2;

// Stacks the values of one scanned output, in memory that doubles.
class Stack {
 public:
  void Push(const Tensor& value, int64_t max_tensor_bytes) {
    if (count_ == 0) type_ = value.desc().type();
    OARLOCK_ENFORCE(value.desc().type() == type_, "a scanned output was ", type_, ", and is now ",
                    value.desc().type());
    const int64_t bytes = value.size() * SizeOf(type_.dtype);
    CheckSize({type_.dtype, Concatenate({count_ + 1}, type_.dims)}, max_tensor_bytes);
    if ((count_ & (count_ - 1)) == 0) {
      const std::shared_ptr<std::byte> old =
          std::exchange(memory_, Allocate(std::max<int64_t>(2 * count_, 1) * bytes));
      std::copy_n(old.get(), count_ * bytes, memory_.get());
    }
    std::copy_n(value.raw(), bytes, memory_.get() + count_++ * bytes);
  }

  Tensor Result() const {
    const Dims dims = Concatenate({count_}, type_.dims);
    return Tensor::Borrow(memory_.get(), type_.dtype, dims, Layout::RowMajor(dims), memory_);
  }

 private:
  TensorType type_;
  std::shared_ptr<std::byte> memory_;
  int64_t count_ = 0;
};

template <class T>
T OnlyElement(const Tensor& tensor, std::string_view what) {
  OARLOCK_ENFORCE(tensor.dtype() == DTypeOf<T>() && tensor.size() == 1, what, " must be one ",
                  DTypeOf<T>(), ", not ", tensor.desc().type());
  return *tensor.raw<T>();
}

// Returns the result for a scanned output of a body that never ran. If the body does not declare
// the whole type, its plan tells it. There may be no such plan, since the first iteration need not
// be valid. Open dims then count as 0.
Tensor EmptyStack(const StagedProgram& body, size_t output, const std::vector<Tensor>& inputs,
                  Runtime& runtime, const std::function<bool()>& cancelled) {
  const auto& declared = body.program().data().declared;
  const auto found = declared.find(body.program().output_names()[output]);
  const InputSpec spec = found != declared.end() ? found->second : InputSpec();
  TensorType type{spec.dtype, spec.dims.value_or(Dims())};
  if (!spec.dims || type.dims.Contains(-1)) {
    try {
      StagedRun run(body, runtime, Addresses(inputs), cancelled);
      type = run.RunToLastStage().DescOfOutput(output).type();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kInvalidArgument || found == declared.end()) throw;
      std::ranges::replace(type.dims, -1, 0);
    }
  }
  return Tensor::Empty(type.dtype, Concatenate({0}, type.dims));
}

std::vector<Tensor> Iterate(const LoopOp& op, std::vector<Tensor>& inputs, Runtime& runtime,
                            const std::function<bool()>& cancelled, int64_t& iteration) {
  const StagedProgram& body = runtime.Body(op.body);
  const int64_t max_bytes = runtime.context().options.max_tensor_bytes;
  const auto trips = OnlyElement<int64_t>(inputs[kCounter], "the trip count");
  inputs[kCounter] = ScalarTensor(DType::kI64, 0);
  // What is carried changes, so the body must not take its first value for a constant. An invariant
  // is made row-major once, so that the body does not reorder it in each iteration.
  for (int i = kCondition; i < std::ssize(inputs); ++i) {
    const CompileScope may_read_weights;
    if (i < kFirstCarried + op.carried) {
      inputs[i] = inputs[i].CopyTo(Layout::RowMajor(inputs[i].dims()));
    } else if (!inputs[i].is_constant()) {
      inputs[i] = inputs[i].ToRowMajor();
    }
  }

  const int first_scanned = 1 + op.carried;  // This is a place among the body's outputs.
  std::vector<Stack> stacks(op.body->output_names().size() - first_scanned);
  for (; iteration < trips; ++iteration) {
    if (op.tests_condition && !OnlyElement<bool>(inputs[kCondition], "the condition")) break;
    *inputs[kCounter].mutable_raw<int64_t>() = iteration;
    StagedRun run(body, runtime, Addresses(inputs), cancelled);
    run.RunToLastStage();
    std::vector<Tensor> outputs;
    run.RunStage(outputs);
    for (size_t i = 0; i < stacks.size(); ++i)
      stacks[i].Push(outputs[first_scanned + i], max_bytes);
    std::move(outputs.begin(), outputs.begin() + first_scanned, inputs.begin() + kCondition);
  }

  std::vector<Tensor> results(inputs.begin() + kFirstCarried,
                              inputs.begin() + kFirstCarried + op.carried);
  for (size_t i = 0; i < stacks.size(); ++i) {
    results.push_back(iteration > 0
                          ? stacks[i].Result()
                          : EmptyStack(body, first_scanned + i, inputs, runtime, cancelled));
  }
  return results;
}

}  // namespace

std::vector<Tensor> RunLoop(const LoopOp& op, const std::string& name, std::vector<Tensor> operands,
                            Runtime& runtime, const std::function<bool()>& cancelled) {
  int64_t iteration = 0;
  try {
    return Iterate(op, operands, runtime, cancelled, iteration);
  } catch (const Error& error) {
    Fail(error.code(), "loop ", Quoted(name), ", iteration ", iteration, ": ", error.what());
  }
}

}  // namespace oarlock::internal
