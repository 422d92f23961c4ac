// Implements the helpers that the project's own suites share.

#include "oarlock/tests/support/support.h"
#include "oarlock/platform/onednn.h"

#include <algorithm>
#include <random>
#include <utility>

namespace oarlock {

void PrintTo(const Dims& dims, std::ostream* out) { *out << ToString(dims); }

namespace test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

namespace {

bool IsProduct(const StepInfo& step) {
  return step.op.find("conv") != std::string::npos || step.op.ends_with("matmul");
}

}  // namespace

Array Full(const Dims& dims, double value) {
  return Array::Generate(dims, [&](const Dims&) { return value; });
}

Array Iota(const Dims& dims) {
  double next = 0;
  return Array::Generate(dims, [&](const Dims&) { return next++; });
}

Array Random(const Dims& dims, uint32_t seed) {
  std::mt19937 random(seed);
  return Array::Generate(
      dims, [&](const Dims&) { return static_cast<double>(random() % 2049) / 1024 - 1; });
}

Tensor F32(const Array& array) { return F32(array, Layout::RowMajor(array.dims)); }
Tensor F32(const Array& array, const Layout& layout) { return array.ToTensor(DType::kF32, layout); }

Tensor Typed(DType dtype, const Array& array) {
  return array.ToTensor(dtype, Layout::RowMajor(array.dims));
}

bool HasAvx512() { return onednn::internal::HasIsa(dnnl::cpu_isa::avx512_core); }
bool HasBrgemm() { return onednn::internal::HasIsa(dnnl::cpu_isa::avx2); }
bool HasVnni() {
  using onednn::internal::HasIsa;
  return HasIsa(dnnl::cpu_isa::avx512_core_vnni) ||
         (HasIsa(dnnl::cpu_isa::avx2_vnni) && !HasAvx512());
}
bool HasBf16() { return onednn::internal::HasIsa(dnnl::cpu_isa::avx512_core_bf16); }

Options Untuned(Options options) {
  options.kernels_off = {"tuned"};
  return options;
}

Value Net::Converted(const Op& op, Value x, DType dtype, Quantization q) {
  return (*this)(op, {x, Const(Full({}, q.scale)), Const(Typed(dtype, Full({}, q.zero_point)))});
}

Value Net::In(const Tensor& tensor) {
  inputs.push_back(tensor);
  return program.Input({"x" + std::to_string(inputs.size()), tensor.dtype()});
}

Value Net::operator()(const Op& op, std::vector<Value> operands) {
  return program.Add(op, std::move(operands));
}

Net& Net::Out(Value value) {
  program.Output("y", value);
  return *this;
}

std::vector<Tensor> Net::Run(const Options& options) const {
  return Session(program, registry, options).Run(inputs);
}

std::vector<StepInfo> Net::Steps(const Options& options) const {
  return Session(program, registry, options).Explain(inputs);
}

Strings Net::Plan(const Options& options) const {
  Strings plan;
  for (const StepInfo& step : Steps(options)) {
    plan.push_back(step.op == "reorder" ? step.op : step.backend + " " + step.op);
  }
  return plan;
}

Strings Net::Ops(const Options& options) const {
  Strings ops;
  for (const StepInfo& step : Steps(options)) {
    if (step.op != "reorder") ops.push_back(step.op);
  }
  return ops;
}

StepInfo Net::OnlyStep(const Options& options) const {
  std::vector<StepInfo> steps = Steps(options);
  std::erase_if(steps, [](const StepInfo& step) { return step.op == "reorder"; });
  OARLOCK_ENFORCE(steps.size() == 1, "the steps are ", oarlock::internal::Join(Plan(options)));
  return steps[0];
}

AssertionResult Net::Gives(const Arrays& expected, bool native_only) const {
  for (const Options& options :
       {Options{}, Untuned(), Untuned({.passes_off = {"all"}}), Options{.use_onednn = false},
        Untuned({.use_onednn = false, .passes_off = {"all"}})}) {
    const bool onednn = options.use_onednn;
    const bool tuned = options.kernels_off.empty();
    const Session session(program, registry, options);
    const std::vector<StepInfo> steps = session.Explain(inputs);
    native_only = native_only || (!HasBrgemm() && std::ranges::any_of(steps, IsProduct));
    const bool used = std::ranges::any_of(steps, [&](const StepInfo& step) {
      return step.backend == kOnednnBackend && (!onednn || step.op != "reorder");
    });
    if (onednn ? !used && !native_only && !tuned : used) {
      return AssertionFailure() << "with use_onednn=" << onednn << ", oneDNN ran: " << used;
    }
    for (int run = 0; run < 2; ++run) {
      const std::vector<Tensor> outputs = session.Run(inputs);
      if (outputs.size() != expected.size())
        return AssertionFailure() << outputs.size() << " outputs";
      for (size_t i = 0; i < outputs.size(); ++i) {
        const std::string fault =
            IsRowMajor(outputs[i].desc()) ? Mismatch(outputs[i], expected[i]) : "not row-major";
        if (fault.empty()) continue;
        return AssertionFailure() << "use_onednn=" << onednn << ", tuned=" << tuned
                                  << ", fused=" << options.passes_off.empty() << ", run " << run
                                  << ", output " << i << ": " << fault;
      }
    }
  }
  return AssertionSuccess();
}

Net Single(const Op& op, const std::vector<Tensor>& inputs) {
  Net net;
  std::vector<Value> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs) operands.push_back(net.In(input));
  return net.Out(net(op, operands));
}

AssertionResult Holds(const Tensor& got, const Array& expected) {
  const std::string fault = Mismatch(got, expected);
  return fault.empty() ? AssertionSuccess() : AssertionFailure() << fault;
}

AssertionResult Throws(const std::function<void()>& action, const std::string& text,
                       ErrorCode code) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code() == code && std::string(error.what()).find(text) != std::string::npos) {
      return AssertionSuccess();
    }
    return AssertionFailure() << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return AssertionFailure() << "nothing was thrown";
}

}  // namespace test
}  // namespace oarlock
