#include "oarlock/tests/harness/spy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "oarlock/platform/buffer.h"
#include "oarlock/tests/harness/array.h"

namespace oarlock::test::internal {
namespace {

constexpr int64_t kGuardBytes = 256;
// A NaN in every float type, and an ordinary number. What a kernel leaves unwritten, or reads
// before writing, differs between the two.
constexpr std::byte kNan{0xff};
constexpr std::byte kNumber{0x4b};

// A tensor between two guards, all filled with the poison.
class Guarded {
 public:
  Guarded(const TensorDesc& desc, std::byte poison) : poison_(poison) {
    const Extent extent = ExtentOf(desc);
    bytes_ = extent.size() * SizeOf(desc.dtype);
    origin_ = -extent.begin * SizeOf(desc.dtype);
    memory_ = Allocate(bytes_ + 2 * kGuardBytes);
    std::fill_n(memory_.get(), bytes_ + 2 * kGuardBytes, poison);
    tensor_ = Tensor::Borrow(start() + origin_, desc.dtype, desc.dims, desc.layout);
  }

  const Tensor& tensor() const { return tensor_; }
  std::byte* start() const { return memory_.get() + kGuardBytes; }

  // `source` lies as this tensor does.
  void Fill(const Tensor& source) const {
    if (bytes_ > 0) std::memcpy(start(), source.raw() - origin_, bytes_);
  }
  bool Equals(const Tensor& source) const {
    return bytes_ == 0 || std::memcmp(start(), source.raw() - origin_, bytes_) == 0;
  }
  void CopyOut(Tensor& target) const {
    if (bytes_ > 0) std::memcpy(target.mutable_raw() - origin_, start(), bytes_);
  }

  bool GuardsHold() const {
    return std::count(memory_.get(), start(), poison_) == kGuardBytes &&
           std::count(start() + bytes_, start() + bytes_ + kGuardBytes, poison_) == kGuardBytes;
  }

 private:
  std::byte poison_;
  int64_t bytes_;
  int64_t origin_;
  std::shared_ptr<std::byte> memory_;
  Tensor tensor_;
};

bool PaddingIsZero(const Tensor& tensor) {
  if (!IsPadded(tensor.desc())) return true;
  const Block block = tensor.layout().block();
  const int64_t size = SizeOf(tensor.dtype());
  Dims padded = tensor.dims();
  padded[block.axis] = CeilDiv(padded[block.axis], block.size) * block.size;
  bool zero = true;
  ForEachIndex(padded, [&](const Dims& index) {
    if (index[block.axis] < tensor.dims()[block.axis]) return;
    zero = zero &&
           LoadAsDouble(tensor.dtype(), tensor.raw() + tensor.layout().Offset(index) * size) == 0;
  });
  return zero;
}

// The first index at which two tensors that lie alike differ in their bits, or "".
std::string FirstDifference(const Tensor& a, const Tensor& b) {
  const int64_t size = SizeOf(a.dtype());
  std::string where;
  ForEachIndex(a.dims(), [&](const Dims& index) {
    const int64_t at = a.layout().Offset(index) * size;
    if (where.empty() && std::memcmp(a.raw() + at, b.raw() + at, size) != 0)
      where = ToString(index);
  });
  return where;
}

class WatchedRun {
 public:
  WatchedRun(const Op& op, const Contract& contract, ExecutionContext& real, SpyReport& report)
      : contract_(contract), real_(real), report_(report), frame_{.op = &op} {}

  void RunAll() {
    report_.ran = true;
    const std::vector<Guarded> first = RunOnce(kNan, {-1, -1});
    const auto repeat = [&](std::pair<int, int> alias, std::string_view how) {
      const std::vector<Guarded> again = RunOnce(kNumber, alias);
      for (size_t i = 0; i < first.size(); ++i) {
        const std::string where = FirstDifference(first[i].tensor(), again[i].tensor());
        Require(where.empty(), StrCat("output ", i, " at index ", where, " ", how));
      }
    };
    repeat({-1, -1}, "is unwritten, or depends on what its memory or the scratch held before");
    for (const auto& [output, input] : contract_.aliases) {
      const TensorDesc& in = real_.input(input).desc();
      const TensorDesc& out = real_.output(output).desc();
      if (in.type() != out.type() || !Equivalent(in, out.layout)) continue;
      repeat({output, input}, StrCat("changes when it runs in place on input ", input));
    }
    for (int i = 0; i < real_.num_outputs(); ++i) first[i].CopyOut(real_.output(i));
  }

 private:
  void Require(bool holds, const std::string& fault) {
    if (!holds && report_.fault.empty()) report_.fault = fault;
  }

  std::vector<Guarded> RunOnce(std::byte poison, std::pair<int, int> alias) {
    std::vector<Guarded> inputs;
    std::vector<Guarded> outputs;
    frame_.inputs.clear();
    frame_.outputs.clear();
    for (int i = 0; i < real_.num_inputs(); ++i) {
      inputs.emplace_back(real_.input(i).desc(), poison).Fill(real_.input(i));
      frame_.inputs.push_back(inputs[i].tensor());
    }
    for (int i = 0; i < real_.num_outputs(); ++i) {
      outputs.push_back(i == alias.first ? inputs[alias.second]
                                         : Guarded(real_.output(i).desc(), poison));
      frame_.outputs.push_back(outputs[i].tensor());
    }
    const Guarded scratch({{DType::kU8, {contract_.scratch_bytes}}, Layout({1})}, poison);
    frame_.scratch = scratch.start();
    ExecutionContext context(frame_);
    contract_.run(context);

    Require(scratch.GuardsHold(), "it wrote outside its scratch memory");
    for (int i = 0; i < real_.num_inputs(); ++i) {
      Require(i == alias.second || (inputs[i].GuardsHold() && inputs[i].Equals(real_.input(i))),
              StrCat("it changed input ", i));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      Require(outputs[i].GuardsHold(), StrCat("it wrote outside output ", i));
      Require(PaddingIsZero(outputs[i].tensor()),
              StrCat("the padding of output ", i, " is not zero"));
    }
    return outputs;
  }

  const Contract& contract_;
  ExecutionContext& real_;
  SpyReport& report_;
  KernelFrame frame_;
};

}  // namespace

std::shared_ptr<const Registry> SpyOn(const Registry& registry, const Kernel& kernel,
                                      SpyReport& report) {
  auto spied = std::make_shared<Registry>();
  for (const Backend& backend : registry.backends()) spied->AddBackend(backend);
  for (const std::string& op : registry.OpNames()) {
    spied->AddOp(registry.MakeOp(op));
    for (const Kernel& other : registry.Kernels(op)) {
      if (op != kernel.op && other.backend == kNativeBackend) spied->AddKernel(other);
    }
  }
  Kernel watched = kernel;
  watched.prepare = [prepare = kernel.prepare, &report](PrepareContext& p) {
    Prepared prepared = prepare(p);
    const Contract contract = prepared.contract();
    if (contract.declined) report.declined = *contract.declined;
    if (contract.is_view) report.ran = true;
    if (!contract.run) return prepared;
    return prepared.Run([op = p.op(), contract, &report](ExecutionContext& c) {
      WatchedRun(op, contract, c, report).RunAll();
    });
  };
  spied->AddKernel(watched);
  return spied;
}

}  // namespace oarlock::test::internal
