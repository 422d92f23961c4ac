// Runs one record: every kernel of its op, for each dtype, layout and hard case, and its gradients.

#include "oarlock/tests/harness/runner.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <random>
#include <set>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/runtime/eager.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/backend_names.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tests/harness/compare.h"
#include "oarlock/tests/harness/gradient.h"
#include "oarlock/tests/harness/hard_cases.h"
#include "oarlock/tests/harness/layouts.h"
#include "oarlock/tests/harness/spy.h"

DEFINE_string(test_layout, "", "Test op inputs in this layout only.");
DEFINE_string(test_backend, "", "Test the kernels of this backend only.");
DEFINE_uint32(test_seed, 1, "The seed of the op tests' inputs.");

namespace oarlock::test::internal {
namespace {

using Placement = std::vector<NamedLayout>;  // A Placement has a layout for each input.

// Returns the layouts to test an input in. If --test_layout names one that the input's rank does
// not have, the input stays row-major.
std::vector<NamedLayout> Candidates(const Dims& dims) {
  std::vector<NamedLayout> all = LayoutsFor(dims);
  const auto only = std::ranges::find(all, FLAGS_test_layout, &NamedLayout::name);
  if (FLAGS_test_layout.empty()) return all;
  return {only != all.end() ? *only : all[0]};
}

// Returns the combinations of layouts to test. With `pairs`, any two of the first eight inputs meet
// in every pair of layouts; otherwise the inputs only cycle through them. The pairs form an
// orthogonal array: for all a and b, input i gets layout (a + i * b) modulo a prime, and the eighth
// input gets layout b. The layouts of any two inputs then determine a and b.
std::vector<Placement> Placements(const Arrays& inputs, bool pairs) {
  constexpr size_t kPrime = 7;  // This must be at least the number of layouts.
  std::vector<std::vector<NamedLayout>> layouts;
  for (const Array& input : inputs) layouts.push_back(Candidates(input.dims));
  std::set<std::vector<size_t>> seen;
  std::vector<Placement> placements;
  for (size_t n = 0; n < (pairs ? kPrime * kPrime : kPrime); ++n) {
    const size_t b = pairs ? n / kPrime : 1;
    std::vector<size_t> picks;
    Placement placement;
    for (size_t i = 0; i < inputs.size(); ++i) {
      picks.push_back((i == kPrime ? b : (n + i * b) % kPrime) % layouts[i].size());
      placement.push_back(layouts[i][picks.back()]);
    }
    if (seen.insert(picks).second) placements.push_back(std::move(placement));
  }
  return placements;
}

// Returns a value near `value` that the dtype holds exactly.
double Representable(DType dtype, double value) {
  if (!IsFloat(dtype)) value = std::round(value);
  if (ToString(dtype).starts_with('u')) value = std::abs(value);
  int64_t element = 0;
  StoreDouble(dtype, value, &element);
  return LoadAsDouble(dtype, &element);
}

// A Check returns a description of what is wrong, or "" if nothing is.
using Check = std::function<std::string(const std::vector<Tensor>&)>;

// Makes calls that one given kernel must serve, on guarded memory. See SpyOn.
class WatchedKernel {
 public:
  WatchedKernel(const Registry& registry, const Kernel& kernel, const Options& options)
      : eager_(SpyOn(registry, kernel, report), options) {}

  // Calls the op, and returns what the spy or `check` finds wrong. Declining is not a fault.
  std::string Call(const Op& op, const std::vector<Tensor>& inputs, const Check& check) {
    report.declined.clear();
    std::vector<Tensor> outputs;
    try {
      outputs = eager_.CallMany(op, inputs);
    } catch (const Error& error) {
      // The framework itself declines a kernel that needs a fallback and has none.
      if (std::string_view(error.what()).find("every kernel declined") != std::string_view::npos)
        report.declined = error.what();
      if (report.declined.empty()) throw;
    }
    if (report.declined.empty()) return report.fault.empty() ? check(outputs) : report.fault;
    refusal_ = "; it declined: " + report.declined;
    return "";
  }

  std::string NeverRan() const { return report.ran ? "" : "it never ran" + refusal_; }

  SpyReport report;

 private:
  Eager eager_;
  std::string refusal_;
};

// Runs one record, and collects its failures.
class Runner {
 public:
  Runner(const Record& record, std::shared_ptr<const Registry> registry)
      : record_(record), registry_(std::move(registry)), options_(OptionsFromFlags()) {
    // One plan is enough, since calls that differ only in their data follow each other.
    options_.plan_cache_capacity = 1;
  }

  std::vector<std::string> Run() {
    const std::vector<Kernel>& kernels = registry_->Kernels(record_.op.name());
    if (!record_.reference || record_.cases.empty())
      return {ToString(record_.op) + " needs a Reference and a case"};
    if (!record_.kernel.empty() && std::ranges::count(kernels, record_.kernel, &Kernel::name) == 0)
      return {StrCat(record_.op, " has no kernel ", Quoted(record_.kernel))};
    for (const Kernel& kernel : kernels) {
      if (record_.kernel.empty() || record_.kernel == kernel.name)
        ForEachDType(kernel, [&](DType dtype) { return TestKernel(kernel, dtype); });
    }
    // An op with no kernel must be lowered to ops that have some.
    if (kernels.empty())
      WithOnednnOffAndOn("lowering", [&](const Options& options) { return TestLowering(options); });
    if (!record_.check_gradient) return failures_;
    try {
      TestGradients();
    } catch (const Error& error) {
      Note("gradient", error.what());
    }
    return failures_;
  }

 private:
  // Runs `test` for each of the kernel's dtypes up to the first fault, unless the kernel is
  // disabled.
  void ForEachDType(const Kernel& kernel, const std::function<std::string(DType)>& test) {
    const Backend& backend = registry_->FindBackend(kernel.backend);
    if (!FLAGS_test_backend.empty() && FLAGS_test_backend != backend.name) return;
    if (!WhyDisabled(backend, options_, kernel.op).empty() || IsPromoted(*registry_, kernel))
      return;
    const std::string owner = kernel.op == record_.op.name() ? "" : " of " + kernel.op;
    for (const DType dtype : kernel.dtypes) {
      const std::string fault = test(dtype);
      Note(StrCat("kernel ", kernel.backend, "/", kernel.name, owner, " for ", dtype), fault);
      if (!fault.empty()) return;
    }
  }

  void WithOnednnOffAndOn(std::string_view subject,
                          const std::function<std::string(const Options&)>& test) {
    for (const bool onednn : {false, true}) {
      if (onednn && !options_.use_onednn) continue;
      Options options = options_;
      options.use_onednn = onednn;
      Note(StrCat(subject, " with oneDNN ", onednn ? "on" : "off"), test(options));
    }
  }

  void Note(const std::string& subject, const std::string& fault) {
    if (fault.empty()) return;
    failures_.push_back(
        StrCat(record_.op, ", ", subject, ", --test_seed=", FLAGS_test_seed, ": ", fault));
  }

  std::vector<TensorType> TypesOf(const Arrays& inputs, DType dtype) const {
    std::vector<TensorType> types(inputs.size());
    for (int i = 0; i < std::ssize(inputs); ++i)
      types[i] = {record_.DTypeOfInput(i, dtype), inputs[i].dims};
    return types;
  }

  Arrays RandomInputs(const std::vector<Dims>& shapes, DType dtype, std::mt19937& random) const {
    Arrays inputs;
    for (int i = 0; i < std::ssize(shapes); ++i) {
      const auto [low, high] =
          record_.ranges.contains(i) ? record_.ranges.at(i) : std::pair(-3.0, 3.0);
      std::uniform_real_distribution<double> uniform(low, high);
      inputs.push_back(Array::Generate(shapes[i], [&](const Dims&) { return uniform(random); }));
    }
    if (record_.adjust) record_.adjust(inputs);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      for (double& value : inputs[i].values)
        value = Representable(record_.DTypeOfInput(i, dtype), value);
    }
    return inputs;
  }

  // Calls `check` with the inputs in each placement, until it returns a fault.
  static std::string InEveryLayout(const Arrays& inputs, const std::vector<TensorType>& types,
                                   bool pairs, const Check& check) {
    const std::vector<Placement> placements = Placements(inputs, pairs);
    for (size_t n = 0; n < std::max<size_t>(placements.size(), 2); ++n) {
      const Placement& placement = placements[n % placements.size()];
      std::vector<Tensor> tensors;
      std::vector<std::string> names;
      for (size_t i = 0; i < inputs.size(); ++i) {
        // Every other run marks the later inputs constant, since kernels pack constant weights
        // ahead.
        const bool constant = i > 0 && n % 2 == 1;
        const Tensor tensor = inputs[i].ToTensor(types[i].dtype, placement[i].layout);
        tensors.push_back(constant ? tensor.AsConstant() : tensor);
        names.push_back(
            StrCat(inputs[i].dims, " ", placement[i].name, constant ? " constant" : ""));
      }
      std::string fault;
      try {
        fault = check(tensors);
      } catch (const Error& error) {
        fault = error.what();
      }
      if (!fault.empty()) return StrCat("on ", Join(names), ": ", fault);
    }
    return "";
  }

  std::string Compare(const std::vector<Tensor>& outputs, const Arrays& expected, double scale = 0,
                      double least_tolerance = -1) const {
    if (outputs.size() != expected.size()) return "the reference has another number of outputs";
    for (size_t i = 0; i < outputs.size(); ++i) {
      const bool f32 = outputs[i].dtype() == DType::kF32;
      const std::string mismatch = Mismatch(
          outputs[i], expected[i], f32 ? std::max(record_.tolerance, least_tolerance) : -1, scale);
      if (!mismatch.empty()) return StrCat("output ", i, ": ", mismatch);
    }
    return "";
  }

  // Returns whether it is acceptable that the kernel never ran.
  bool IsExcused(const Kernel& kernel, const std::vector<std::string>& backends) const {
    return std::ranges::count(backends, kernel.backend) > 0 || !FLAGS_test_layout.empty() ||
           (IsSelective(*registry_, kernel) &&
            (options_.strict_math || record_.kernel != kernel.name));
  }

  // The kernel must agree with the op's plain native one on the hard variations of a case.
  std::string TestHardCases(WatchedKernel& watched, const Op& op, const Arrays& inputs,
                            const std::vector<TensorType>& types) const {
    // Denormal f32 values lose digits, so errors are never measured against a smaller scale.
    constexpr double kLeastScale = 1e-36;
    // This is the tolerance for sums that drift. The built-in kernels keep their sums short enough.
    constexpr double kDrift = 1e-4;
    const Eager plain(registry_, {.use_onednn = false,
                                  .threads = options_.threads,
                                  .kernels_off = {std::string(kTunedBackend)}});
    const auto answer = [&](std::vector<Tensor> tensors) -> std::optional<Arrays> {
      for (Tensor& tensor : tensors) tensor = tensor.CopyTo(Layout::RowMajor(tensor.dims()));
      try {
        Arrays outputs;
        for (const Tensor& output : plain.CallMany(op, tensors))
          outputs.push_back(Array::Of(output));
        return outputs;
      } catch (const Error& error) {
        if (error.code() == ErrorCode::kInternal) throw;
        return std::nullopt;  // The variation is not valid for this op.
      }
    };
    std::vector<Tensor> tensors;
    tensors.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      tensors.push_back(inputs[i].ToTensor(types[i].dtype, Layout::RowMajor(inputs[i].dims)));
    double ordinary = kLeastScale;
    for (const Array& output : answer(tensors).value_or(Arrays())) {
      for (const double value : output.values)
        ordinary = std::isfinite(value) ? std::max(ordinary, std::abs(value)) : ordinary;
    }

    for (const auto make : {SpecialValueCases, UnitAxisCases}) {
      for (const HardCase& hard : make(inputs, types)) {
        std::string fault;
        try {
          const std::optional<Arrays> expected = answer(hard.inputs);
          if (!expected) continue;
          fault = watched.Call(op, hard.inputs, [&](const auto& outputs) {
            return Compare(outputs, *expected, hard.cancels ? ordinary : kLeastScale,
                           hard.drifts ? kDrift : -1);
          });
        } catch (const Error& error) {
          fault = error.what();
        }
        if (fault.empty()) continue;
        std::vector<TensorDesc> descs;
        descs.reserve(hard.inputs.size());
        for (const Tensor& input : hard.inputs) descs.push_back(input.desc());
        return StrCat("on ", Join(descs), " with ", hard.name, ": ", fault);
      }
    }
    return "";
  }

  std::string TestKernel(const Kernel& kernel, DType dtype) const {
    WatchedKernel watched(*registry_, kernel, options_);
    std::mt19937 random(FLAGS_test_seed);
    const bool excused = IsExcused(kernel, record_.may_decline);
    for (const std::vector<Dims>& shapes : record_.cases) {
      if (!record_.kernel.empty()) watched.report.ran = false;
      const Arrays inputs = RandomInputs(shapes, dtype, random);
      const Arrays expected = record_.reference(inputs);
      // Layouts are handled alike for all dtypes, so only the first dtype tests every pair.
      std::string fault = InEveryLayout(
          inputs, TypesOf(inputs, dtype), dtype == kernel.dtypes[0], [&](const auto& tensors) {
            return watched.Call(record_.op, tensors,
                                [&](const auto& outputs) { return Compare(outputs, expected); });
          });
      if (!fault.empty()) return fault;
      if (!record_.kernel.empty() && !watched.report.ran && !excused) break;
      if (dtype != kernel.dtypes[0] || !watched.report.ran || !FLAGS_test_layout.empty()) continue;
      fault = TestHardCases(watched, record_.op, inputs, TypesOf(inputs, dtype));
      if (!fault.empty()) return fault;
    }
    return excused ? "" : watched.NeverRan();
  }

  std::string TestLowering(const Options& options) const {
    const Eager eager(registry_, options);
    std::mt19937 random(FLAGS_test_seed);
    for (const std::vector<Dims>& shapes : record_.cases) {
      const Arrays inputs = RandomInputs(shapes, DType::kF32, random);
      const Arrays expected = record_.reference(inputs);
      std::string fault = InEveryLayout(
          inputs, TypesOf(inputs, DType::kF32), /*pairs=*/true, [&](const auto& tensors) {
            return Compare(eager.CallMany(record_.op, tensors), expected);
          });
      if (!fault.empty()) return fault;
    }
    return "";
  }

  void TestGradients() {
    std::mt19937 random(FLAGS_test_seed);
    std::set<std::string> ops;
    for (const std::vector<Dims>& shapes : record_.cases) {
      GradientCall call(record_, shapes, DType::kF32, *registry_);
      checks_.emplace_back(record_, call, RandomInputs(shapes, DType::kF32, random), random);
      ops.merge(call.gradient_ops);
    }
    // The gradient runs as a program, so that the graph passes are tested on it too.
    WithOnednnOffAndOn("gradient", [&](const Options& options) {
      return ForEachGradient(
          DType::kF32, /*pairs=*/true,
          [&](const Gradients& op, const auto& tensors, const Check& check) {
            Program program;
            for (const Tensor& tensor : tensors) program.Input({.dtype = tensor.dtype()});
            for (const Value gradient : program.AddMany(op, program.data().inputs))
              program.Output("", gradient);
            return check(Session(program, registry_, options).Run(tensors));
          });
    });
    for (const std::string& op : ops) {
      for (const Kernel& kernel : registry_->Kernels(op))
        ForEachDType(kernel, [&](DType dtype) { return TestGradientKernel(kernel, dtype); });
    }
  }

  std::string TestGradientKernel(const Kernel& kernel, DType dtype) const {
    WatchedKernel watched(*registry_, kernel, options_);
    std::string fault =
        ForEachGradient(dtype, dtype == kernel.dtypes[0],
                        [&](const Gradients& op, const auto& tensors, const Check& check) {
                          return watched.Call(op, tensors, check);
                        });
    const bool hard = dtype == kernel.dtypes[0] && watched.report.ran && FLAGS_test_layout.empty();
    for (size_t n = 0; hard && fault.empty() && n < checks_.size(); ++n) {
      const GradientCall call(record_, record_.cases[n], dtype, *registry_);
      fault = TestHardCases(watched, call.op, checks_[n].inputs(), call.types);
    }
    return !fault.empty() || IsExcused(kernel, record_.gradient_may_decline) ? fault
                                                                             : watched.NeverRan();
  }

  // For every case, calls `run` for the gradients of all inputs together, and then of each alone.
  std::string ForEachGradient(
      DType dtype, bool pairs,
      const std::function<std::string(const Gradients&, const std::vector<Tensor>&, const Check&)>&
          run) const {
    for (size_t n = 0; n < checks_.size(); ++n) {
      const GradientCall call(record_, record_.cases[n], dtype, *registry_);
      const Dims& all = call.op.inputs;
      for (int alone = -1; alone < (all.size() > 1 ? all.size() : 0); ++alone) {
        const Gradients op{record_.op, alone < 0 ? all : Dims{all[alone]}, call.op.outputs};
        std::string fault = InEveryLayout(
            checks_[n].inputs(), call.types, pairs && alone < 0, [&](const auto& tensors) {
              return run(op, tensors,
                         [&](const auto& got) { return checks_[n].Mismatch(op.inputs, got); });
            });
        if (!fault.empty()) return fault;
      }
    }
    return "";
  }

  const Record& record_;
  std::shared_ptr<const Registry> registry_;
  Options options_;
  std::vector<GradientCheck> checks_;  // There is one for each case.
  std::vector<std::string> failures_;
};

}  // namespace

bool IsSelective(const Registry& registry, const Kernel& kernel) {
  const Backend& backend = registry.FindBackend(kernel.backend);
  if (kernel.priority > backend.priority) return true;
  // The only kernel of an op must take that op's records, whatever its backend is.
  return backend.role == Backend::Role::kSelective && registry.Kernels(kernel.op).size() > 1;
}

bool IsPromoted(const Registry& registry, const Kernel& kernel) {
  return registry.FindBackend(kernel.backend).role == Backend::Role::kSelective &&
         std::ranges::any_of(registry.Kernels(kernel.op), [&](const Kernel& other) {
           return other.name == kernel.name && IsReferenceFor(registry, other, kernel.dtypes[0]);
         });
}

std::vector<std::string> RunRecord(const Record& record,
                                   const std::shared_ptr<const Registry>& registry) {
  const NoPrimitiveCache uncached;
  return Runner(record, registry).Run();
}

void CheckHarnessFlags(const Registry& registry) {
  if (!FLAGS_test_backend.empty()) registry.FindBackend(FLAGS_test_backend);
  std::vector<std::string_view> names;
  for (const NamedLayout& layout : LayoutsFor({2, 2, 2})) names.push_back(layout.name);
  OARLOCK_ENFORCE(FLAGS_test_layout.empty() || std::ranges::count(names, FLAGS_test_layout) > 0,
                  "--test_layout must be one of ", Join(names));
}

}  // namespace oarlock::test::internal
