// Wraps kernels so that they run on guarded, poisoned memory, and checks the kernel contract.

#include "oarlock/tests/harness/spy.h"

#include <algorithm>
#include <cstring>
#include <dnnl.hpp>
#include <utility>

#include "oarlock/kernels/backend_names.h"
#include "oarlock/platform/buffer.h"
#include "oarlock/tests/harness/array.h"
#include "oarlock/tests/harness/guarded.h"

namespace oarlock::test::internal {
namespace {

// These are the two poison bytes. One makes a NaN in every float type, and the other an ordinary
// number. A kernel that leaves memory unwritten, or reads it first, gives different results on
// them.
constexpr std::byte kNan{0xff};
constexpr std::byte kNumber{0x4b};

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

// Returns the first index at which two tensors of the same layout differ in their bits, or "".
std::string FirstDifference(const Tensor& a, const Tensor& b) {
  const int64_t size = SizeOf(a.dtype());
  const Extent extent = ExtentOf(a.desc());
  const int64_t begin = extent.begin * size;
  if (std::memcmp(a.raw() + begin, b.raw() + begin, extent.size() * size) == 0) return "";
  std::string where;
  ForEachIndex(a.dims(), [&](const Dims& index) {
    const int64_t at = a.layout().Offset(index) * size;
    if (where.empty() && std::memcmp(a.raw() + at, b.raw() + at, size) != 0)
      where = ToString(index);
  });
  return where;
}

// Replaces one run of a kernel with several runs on guarded copies of its tensors.
class WatchedRun {
 public:
  // `kernel` is the prefix of any fault's message.
  WatchedRun(std::string_view kernel, const Op& op, const Contract& contract,
             ExecutionContext& real, SpyReport& report)
      : kernel_(kernel), contract_(contract), real_(real), report_(report), frame_{.op = &op} {}

  void RunAll() {
    report_.ran = true;
    RunOnce(kNumber, {-1, -1}, GuardSide::kPageBefore);
    // The runs that are compared have the same alignment, since the order of a sum may depend on
    // it.
    const std::vector<Guarded> first = RunOnce(kNan, {-1, -1}, GuardSide::kPageAfter);
    const auto repeat = [&](std::pair<int, int> alias, std::string_view how) {
      const std::vector<Guarded> again = RunOnce(kNumber, alias, GuardSide::kPageAfter);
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
    if (report_.calls != nullptr) report_.calls->emplace_back(contract_, real_);
  }

 private:
  void Require(bool holds, const std::string& fault) {
    if (!holds && report_.fault.empty()) report_.fault = StrCat(kernel_, fault);
  }
  void RequireInside(const Guarded& memory, std::string_view name) {
    const std::string_view how = memory.OutOfBoundsAccess();
    if (!how.empty()) Require(false, StrCat("it ", how, " outside ", name));
  }

  // `alias` is an output and the input whose memory it shares, or {-1, -1} for none.
  std::vector<Guarded> RunOnce(std::byte poison, std::pair<int, int> alias, GuardSide side) {
    std::vector<Guarded> inputs;
    std::vector<Guarded> outputs;
    frame_.inputs.clear();
    frame_.outputs.clear();
    for (int i = 0; i < real_.num_inputs(); ++i) {
      const Tensor& input = real_.input(i);
      const int64_t alignment = contract_.packings[i] ? kAlignment : SizeOf(input.dtype());
      inputs.emplace_back(input.desc(), poison, side, alignment).Fill(input);
      frame_.inputs.push_back(inputs[i].tensor());
    }
    for (int i = 0; i < real_.num_outputs(); ++i) {
      outputs.push_back(i == alias.first ? inputs[alias.second]
                                         : Guarded(real_.output(i).desc(), poison, side,
                                                   SizeOf(real_.output(i).dtype())));
      frame_.outputs.push_back(outputs[i].tensor());
    }
    const Guarded scratch({{DType::kU8, {contract_.scratch_bytes}}, Layout({1})}, poison, side,
                          kAlignment);
    frame_.scratch = scratch.start();
    ExecutionContext context(frame_);
    contract_.run(context);

    // A condition that is checked after the kernel has run may read the kernel's scratch memory.
    if (contract_.conditions.afterwards)
      std::copy_n(scratch.start(), contract_.scratch_bytes, real_.scratch());

    RequireInside(scratch, "its scratch memory");
    for (int i = 0; i < real_.num_inputs(); ++i) {
      if (i == alias.second) continue;
      RequireInside(inputs[i], StrCat("input ", i));
      Require(inputs[i].Equals(real_.input(i)), StrCat("it changed input ", i));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      RequireInside(outputs[i], StrCat("output ", i));
      Require(PaddingIsZero(outputs[i].tensor()),
              StrCat("the padding of output ", i, " is not zero"));
    }
    return outputs;
  }

  std::string_view kernel_;
  const Contract& contract_;
  ExecutionContext& real_;
  SpyReport& report_;
  KernelFrame frame_;
};

// Returns the prepared kernel with its run function wrapped in a WatchedRun.
Prepared Watch(Prepared prepared, const Op& op, std::string kernel, SpyReport& report) {
  const Contract contract = prepared.contract();
  if (contract.is_view) report.ran = true;
  if (!contract.run) return prepared;
  return prepared.Run([kernel = std::move(kernel), op, contract, &report](ExecutionContext& c) {
    WatchedRun(kernel, op, contract, c, report).RunAll();
  });
}

std::string LayoutsOf(const Contract& contract, const PrepareContext& p) {
  std::vector<std::string> wanted(p.num_inputs());
  std::vector<std::string> given(p.num_outputs());
  for (int i = 0; i < p.num_inputs(); ++i)
    wanted[i] = LayoutName({p.input(i).dims, contract.inputs[i]});
  for (int i = 0; i < p.num_outputs(); ++i)
    given[i] = LayoutName({p.output(i).dims, contract.outputs[i]});
  return StrCat("wanted ", Join(wanted), " and gave ", Join(given));
}

std::shared_ptr<Registry> WithoutKernels(const Registry& registry) {
  auto copy = std::make_shared<Registry>();
  for (const Backend& backend : registry.backends()) copy->AddBackend(backend);
  for (const std::string& op : registry.OpNames()) copy->AddOp(registry.MakeOp(op));
  return copy;
}

}  // namespace

std::shared_ptr<const Registry> SpyOn(const Registry& registry, const Kernel& kernel,
                                      SpyReport& report) {
  const std::shared_ptr<Registry> spied = WithoutKernels(registry);
  Kernel watched = kernel;
  watched.is_only_fallback = false;
  watched.prepare = [prepare = kernel.prepare, &report](PrepareContext& p) {
    report.layouts.clear();
    Prepared prepared = prepare(p);
    if (!prepared.declined()) {
      report.layouts = LayoutsOf(prepared.contract(), p);
      return Watch(prepared, p.op(), "", report);
    }
    report.declined = *prepared.contract().declined;
    Fail(ErrorCode::kUnsupported, report.declined);
  };
  spied->AddKernel(watched);
  for (const std::string& op : registry.OpNames()) {
    for (const Kernel& other : registry.Kernels(op)) {
      const bool ours = other.backend == kNativeBackend || other.backend == kTunedBackend;
      if (ours && (op != kernel.op || &other > &kernel)) spied->AddKernel(other);
    }
  }
  return spied;
}

std::shared_ptr<const Registry> SpyOnAll(const Registry& registry, SpyReport& report) {
  const std::shared_ptr<Registry> spied = WithoutKernels(registry);
  for (const std::string& op : registry.OpNames()) {
    for (Kernel kernel : registry.Kernels(op)) {
      kernel.prepare = [prepare = kernel.prepare,
                        name = StrCat(op, " ", kernel.backend, "/", kernel.name, " "),
                        &report](PrepareContext& p) {
        Prepared prepared = prepare(p);
        return Watch(prepared, p.op(), StrCat(name, prepared.contract().implementation, ": "),
                     report);
      };
      spied->AddKernel(kernel);
    }
  }
  for (const Pattern& pattern : registry.patterns()) spied->AddPattern(pattern);
  return spied;
}

NoPrimitiveCache::NoPrimitiveCache() : capacity_(dnnl::get_primitive_cache_capacity()) {
  dnnl::set_primitive_cache_capacity(0);
}

NoPrimitiveCache::~NoPrimitiveCache() { dnnl_set_primitive_cache_capacity(capacity_); }

}  // namespace oarlock::test::internal
