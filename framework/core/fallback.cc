#include "oarlock/framework/core/fallback.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "oarlock/framework/core/standalone_kernel.h"
#include "oarlock/platform/buffer.h"

namespace oarlock::internal {
namespace {

// An input that is not constant, and that the kernel wants packed. The next candidate would need it
// as it was, so it is packed into scratch memory within the step, once the conditions are met.
struct LatePacking {
  int input;
  Packing packing;
  int64_t offset;
};

class GuardedKernel {
 public:
  // It takes over the contract's function and its conditions.
  GuardedKernel(const Problem& problem, Contract& contract, std::function<Contract()> prepare_next)
      : op_(problem.op),
        constants_(problem.constants),
        derived_(problem.derived),
        run_(std::move(contract.run)),
        conditions_(std::exchange(contract.conditions, {})),
        prepare_next_(std::move(prepare_next)) {
    // After the kernel has run, the next candidate must still find the inputs.
    if (conditions_.afterwards) contract.aliases.clear();
    for (int i = 0; i < std::ssize(constants_); ++i) {
      if (!contract.packings[i] || constants_[i].defined()) continue;
      const Packing packing = *std::exchange(contract.packings[i], std::nullopt);
      late_.push_back({i, packing, AlignUp(contract.scratch_bytes)});
      contract.scratch_bytes = late_.back().offset + packing.bytes;
    }
  }

  void Run(ExecutionContext& c) {
    const auto holds = [&](const std::pair<int, ValueRange>& range) {
      return range.second.Contains(RangeOf(c.input(range.first)));
    };
    if (std::ranges::all_of(conditions_.ranges, holds) &&
        (!conditions_.before || conditions_.before(c))) {
      late_.empty() ? run_(c) : PackAndRun(c);
      if (!conditions_.afterwards || conditions_.afterwards(c)) return;
    }
    std::vector<Tensor> inputs = constants_;
    for (int i = 0; i < c.num_inputs(); ++i) {
      if (!inputs[i].defined()) inputs[i] = c.input(i);
    }
    Next().RunInto(inputs, c.frame().outputs);
  }

 private:
  void PackAndRun(ExecutionContext& c) const {
    KernelFrame& frame = c.State([&] { return KernelFrame{.op = &op_}; });
    frame.inputs = c.frame().inputs;
    frame.outputs = c.frame().outputs;
    frame.scratch = c.scratch();
    for (const auto& [input, packing, offset] : late_) {
      packing.pack(c.input(input), c.scratch() + offset);
      frame.inputs[input] = Tensor::Borrow(c.scratch() + offset, DType::kU8, {packing.bytes});
    }
    ExecutionContext context(frame);
    run_(context);
  }

  const StandaloneKernel& Next() {
    const std::scoped_lock lock(mutex_);
    if (!next_) next_.emplace(op_, prepare_next_(), constants_, derived_);
    return *next_;
  }

  Op op_;
  std::vector<Tensor> constants_;
  DerivedConstants* derived_;
  KernelFunction run_;
  Conditions conditions_;
  std::vector<LatePacking> late_;
  std::function<Contract()> prepare_next_;
  std::mutex mutex_;
  std::optional<StandaloneKernel> next_;
};

}  // namespace

ValueRange RangeOf(const Tensor& tensor) {
  const Extent extent = ExtentOf(tensor.desc());
  if (extent.size() == tensor.size() && !MayOverlapItself(tensor.desc()))
    return RangeOf(tensor.raw<float>() + extent.begin, extent.size());
  return RangeOf(tensor.ToRowMajor().raw<float>(), tensor.size());
}

void CheckConstants(const Problem& problem, Contract& contract) {
  std::erase_if(contract.conditions.ranges, [&](const std::pair<int, ValueRange>& condition) {
    const auto& [input, allowed] = condition;
    const Tensor& constant = problem.constants[input];
    if (!constant.defined()) return false;
    // The range is kept, so that a new shape does not scan the weights again.
    const auto scan = [&] {
      const auto [low, high, tiniest] = RangeOf(constant);
      return Tensor::FromVector<float>({3}, {low, high, tiniest});
    };
    const auto* known =
        contract.held.emplace_back(Derive(problem.derived, "range", constant, scan))->raw<float>();
    if (!allowed.Contains({known[0], known[1], known[2]})) {
      contract.declined =
          StrCat("input ", input, " holds a value for which it is not right: a NaN",
                 ", or one that is tiny or outside [", allowed.low, ", ", allowed.high, "]");
    }
    return true;
  });
}

void AddFallback(const Problem& problem, Contract& contract,
                 std::function<Contract()> prepare_next) {
  contract.run = [kernel =
                      std::make_shared<GuardedKernel>(problem, contract, std::move(prepare_next))](
                     ExecutionContext& c) { kernel->Run(c); };
}

}  // namespace oarlock::internal
