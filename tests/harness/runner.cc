// Runs one record: every kernel of its op, for each dtype, layout and hard case, and its gradients.

#include "oarlock/tests/harness/runner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <list>
#include <map>
#include <optional>
#include <random>
#include <set>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/runtime/eager.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/kernels/backend_names.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/tests/harness/compare.h"
#include "oarlock/tests/harness/gradient.h"
#include "oarlock/tests/harness/hard_cases.h"
#include "oarlock/tests/harness/layouts.h"
#include "oarlock/tests/harness/placements.h"
#include "oarlock/tests/harness/spy.h"

namespace oarlock::test::internal {
namespace {

// Returns a value near `value` that the dtype holds exactly.
double Representable(DType dtype, double value) {
  if (!IsFloat(dtype)) value = std::round(value);
  if (ToString(dtype).starts_with('u')) value = std::abs(value);
  int64_t element = 0;
  StoreDouble(dtype, value, &element);
  return LoadAsDouble(dtype, &element);
}

// Makes calls that one given kernel must serve, on guarded memory. See SpyOn.
class WatchedKernel {
 public:
  WatchedKernel(const Registry& registry, const Kernel& kernel, const Options& options)
      : eager_(SpyOn(registry, kernel, report), options) {}

  // Calls the op, and returns what the spy or `check` finds wrong. Declining is not a fault.
  std::string Call(const Op& op, const std::vector<Tensor>& inputs, const Check& check) {
    report.declined.clear();
    report.fault.clear();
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
  std::string refusal_ = "; in every case the op was empty, or became other ops";
};

std::vector<Tensor> RowMajorTensors(const Arrays& inputs, const std::vector<TensorType>& types) {
  std::vector<Tensor> tensors;
  tensors.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    tensors.push_back(inputs[i].ToTensor(types[i].dtype, Layout::RowMajor(inputs[i].dims)));
  return tensors;
}

// Runs one record, and collects its failures.
class Runner {
 public:
  Runner(const Record& record, std::shared_ptr<const Registry> registry, const Settings& settings)
      : record_(record),
        registry_(std::move(registry)),
        settings_(settings),
        options_(settings.options) {
    // One plan is enough, since calls that differ only in their data follow each other.
    options_.plan_cache_capacity = 1;
    if (options_.onednn_switch)
      options_.use_onednn = std::exchange(options_.onednn_switch, nullptr)();
  }

  Outcome Run() && {
    const std::vector<Kernel>& kernels = registry_->Kernels(record_.op.name());
    if (!record_.reference || record_.cases.empty())
      return {{{ToString(record_.op) + " needs a Reference and a case", settings_}}};
    if (!record_.kernel.empty() && std::ranges::count(kernels, record_.kernel, &Kernel::name) == 0)
      return {{{StrCat(record_.op, " has no kernel ", Quoted(record_.kernel)), settings_}}};
    for (const Kernel& kernel : kernels) {
      if (record_.kernel.empty() || record_.kernel == kernel.name)
        ForEachDType(kernel, [&](DType dtype) { return TestKernel(kernel, dtype); });
    }
    // An op with no kernel must be lowered to ops that have some.
    if (kernels.empty())
      WithOnednnOffAndOn("lowering", [&](const Options& options) { return TestLowering(options); });
    Note("its attributes", "", {TestAttributes()});
    try {
      if (record_.check_gradient) TestGradients();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      Note("gradient", "", {error.what()});
    }
    return std::move(outcome_);
  }

 private:
  bool IsChosen(std::string_view backend) const {
    return settings_.backend.empty() || settings_.backend == backend;
  }
  bool IsChosen(size_t case_number) const {
    return settings_.only_case < 0 || settings_.only_case == static_cast<int>(case_number);
  }

  // Runs `test` for each of the kernel's dtypes up to the first fault, unless the kernel is
  // disabled.
  void ForEachDType(const Kernel& kernel, const std::function<Fault(DType)>& test) {
    const Backend& backend = registry_->FindBackend(kernel.backend);
    if (!IsChosen(backend.name) || IsPromoted(*registry_, kernel)) return;
    const std::string subject = StrCat("kernel ", kernel.backend, "/", kernel.name,
                                       kernel.op == record_.op.name() ? "" : " of " + kernel.op);
    std::string why = WhyDisabled(backend, options_, kernel.op);
    if (std::ranges::count(options_.kernels_off, kernel.name) > 0) why = "kernels_off names it";
    if (std::ranges::none_of(kernel.dtypes, [&](DType dtype) { return HasDType(backend, dtype); }))
      why = StrCat("this CPU lacks its instructions for ", Join(kernel.dtypes));
    if (!why.empty()) return outcome_.skipped.push_back(StrCat(subject, " was not tested: ", why));
    for (const DType dtype : kernel.dtypes) {
      // A kernel that takes every dtype moves the storage types as it moves u8.
      if (IsStorageType(dtype) && kernel.dtypes == AllDTypes()) continue;
      // A record may fix the dtype of input 0, by which kernels are chosen. The kernel of a
      // gradient may take dtypes that the op does not.
      const DType first = record_.DTypeOfInput(0, dtype);
      const std::string_view op = record_.op.name();
      const bool is_used = kernel.op == op
                               ? first == dtype
                               : registry_->Kernels(op).empty() || HasKernel(*registry_, op, first);
      if (is_used && HasDType(backend, dtype) &&
          !Note(StrCat(subject, " for ", dtype), backend.name, test(dtype)))
        return;
    }
  }

  void WithOnednnOffAndOn(std::string_view subject,
                          const std::function<Fault(const Options&)>& test) {
    for (const bool onednn : {false, true}) {
      const std::string_view backend = onednn ? kOnednnBackend : kNativeBackend;
      const std::string name = StrCat(subject, " with oneDNN ", onednn ? "on" : "off");
      if (!IsChosen(backend)) continue;
      if (onednn && !options_.use_onednn) {
        outcome_.skipped.push_back(name + " was not tested: use_onednn is off");
        continue;
      }
      Options options = options_;
      options.use_onednn = onednn;
      outcome_.tested_any = true;
      Note(name, backend, test(options));
    }
  }

  // Returns whether there was no fault.
  bool Note(const std::string& subject, std::string_view backend, const Fault& fault) {
    if (!fault) return true;
    Settings rerun = settings_;
    if (!backend.empty()) rerun.backend = backend;
    if (fault.case_number >= 0) rerun.only_case = fault.case_number;
    if (!fault.layouts.empty()) rerun.layouts = fault.layouts;
    outcome_.failures.push_back({StrCat(record_.op, ", ", subject, ": ", fault.text), rerun});
    return false;
  }

  // Calls `test` with the inputs of each chosen case, until it finds a fault. The inputs of the
  // other cases are drawn too, so that a case has the same data when it runs alone.
  Fault ForEachCase(DType dtype, const std::function<Fault(size_t, const Arrays&)>& test) const {
    std::mt19937 random(settings_.seed);
    for (size_t n = 0; n < record_.cases.size(); ++n) {
      const Arrays inputs = RandomInputs(record_.cases[n], dtype, random);
      if (Fault fault = IsChosen(n) ? test(n, inputs) : Fault()) {
        fault.case_number = static_cast<int>(n);
        return fault;
      }
    }
    return {};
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

  // Says why the kernel must have run and has not, or gives "".
  std::string RequireItRan(const WatchedKernel& watched, const Kernel& kernel,
                           const std::vector<std::string>& may_decline) {
    outcome_.tested_any |= watched.report.ran;
    const bool is_narrowed =
        !settings_.layouts.empty() || (settings_.only_case >= 0 && record_.kernel.empty());
    const bool is_excused = is_narrowed || std::ranges::count(may_decline, kernel.backend) > 0 ||
                            (IsSelective(*registry_, kernel) &&
                             (options_.strict_math || record_.kernel != kernel.name));
    return is_excused ? "" : watched.NeverRan();
  }

  // A field that Attributes omits is missing from the cache key, so one plan would serve all its
  // values.
  std::string TestAttributes() const {
    const Op& op = record_.op;
    const AttributeMap listed = op.attributes();
    constexpr std::string_view kAdvice = ". Two ops that differ only there would share a plan.";
    // A built-in op may put fields into the key that it does not list, or that cannot be set by
    // name.
    static const Registry built_in = BuiltinRegistry();
    if (!built_in.HasOp(op.name()) && std::ssize(listed) < record_.num_fields) {
      return StrCat("the op has ", record_.num_fields, " fields, but Attributes lists ",
                    listed.size(), kAdvice);
    }
    // That count misses the fields of a nested struct, or of an op that is no aggregate.
    const std::vector<Kernel>& kernels = registry_->Kernels(op.name());
    const DType dtype = kernels.empty() ? DType::kF32 : kernels.back().dtypes[0];
    std::mt19937 random(settings_.seed);
    const Arrays inputs = RandomInputs(record_.cases[0], dtype, random);
    const std::vector<Tensor> tensors = RowMajorTensors(inputs, TypesOf(inputs, dtype));
    if (!outcome_.failures.empty()) return "";
    Op rebuilt = op;
    Arrays expected;
    try {
      rebuilt = registry_->MakeOp(op.name(), listed);
      if (KeyOf(rebuilt) != KeyOf(op)) return "";
      for (const Tensor& output : Eager(registry_, options_).CallMany(op, tensors))
        expected.push_back(Array::Of(output));
    } catch (const Error&) {
      return "";  // It cannot be made by name, or no kernel that the settings allow takes the case.
    }
    const auto compare = [&](const auto& all) {
      return Compare(Eager(registry_, options_).CallMany(rebuilt, all), expected);
    };
    if (FaultOf(compare, tensors).empty()) return "";
    return StrCat(
        "it gives another result when it is made from what Attributes lists, so that omits a field",
        kAdvice);
  }

  // The kernel must agree with the op's plain native one on the hard variations of a case.
  std::string TestHardCases(WatchedKernel& watched, const Op& op, const Arrays& inputs,
                            const std::vector<TensorType>& types) const {
    // Denormal f32 values lose digits, so errors are never measured against a smaller scale.
    constexpr double kLeastScale = 1e-36;
    // This is the tolerance for sums that drift. The built-in kernels keep their sums short enough.
    constexpr double kDrift = 1e-4;
    Options only_reference{.threads = options_.threads};
    for (const Backend& backend : registry_->backends()) {
      if (backend.role != Backend::Role::kReference)
        only_reference.kernels_off.push_back(backend.name);
    }
    const Eager plain(registry_, only_reference);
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
    const std::vector<Tensor> tensors = RowMajorTensors(inputs, types);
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

  // Calls one plan with two sets of data. Each result must be right, and must not depend on the
  // other call, whether that came earlier or runs on another thread.
  static std::string TestIndependence(WatchedKernel& watched, const Op& op,
                                      const std::vector<TensorType>& types,
                                      const std::array<std::pair<Arrays, Check>, 2>& calls) {
    std::list<RecordedCall> recorded;
    watched.report.calls = &recorded;
    std::string fault;
    for (const auto& call : calls) {
      if (!fault.empty()) break;
      fault = FaultOf([&](const auto& tensors) { return watched.Call(op, tensors, call.second); },
                      RowMajorTensors(call.first, types));
    }
    watched.report.calls = nullptr;
    if (!fault.empty())
      return "when one plan is called with other data than in an earlier call: " + fault;
    // A lowering may use the kernel several times in one call.
    if (recorded.size() < 2 || recorded.size() % 2 != 0) return "";
    return recorded.front().FindInterference(
        *std::next(recorded.begin(), std::ssize(recorded) / 2));
  }

  Fault TestKernel(const Kernel& kernel, DType dtype) {
    WatchedKernel watched(*registry_, kernel, options_);
    const auto matching = [&](const Arrays& inputs) -> Check {
      return [this, expected = record_.reference(inputs)](const auto& outputs) {
        return Compare(outputs, expected);
      };
    };
    // Layouts are handled alike for all dtypes, so only the first dtype tests every pair.
    const bool is_first = dtype == kernel.dtypes[0];
    bool is_independent = false;
    const Fault fault = ForEachCase(dtype, [&](size_t n, const Arrays& inputs) -> Fault {
      const bool ran_before = std::exchange(watched.report.ran, false);
      const std::vector<TensorType> types = TypesOf(inputs, dtype);
      const Check check = matching(inputs);
      const auto call = [&](const auto& tensors) {
        return watched.Call(record_.op, tensors, check);
      };
      if (Fault wrong =
              InEveryLayout(inputs, types, settings_.layouts, is_first, call, &watched.report))
        return wrong;
      const bool ran = watched.report.ran;
      if (!record_.kernel.empty() && !ran)
        return {RequireItRan(watched, kernel, record_.may_decline)};
      watched.report.ran |= ran_before;
      if (!is_first || !watched.report.ran || !settings_.layouts.empty()) return {};
      if (ran && !std::exchange(is_independent, true)) {
        std::mt19937 random(~settings_.seed);
        const Arrays other = RandomInputs(record_.cases[n], dtype, random);
        if (Fault wrong{TestIndependence(watched, record_.op, types,
                                         {{{other, matching(other)}, {inputs, check}}})})
          return wrong;
      }
      return {TestHardCases(watched, record_.op, inputs, types)};
    });
    return fault ? fault : Fault{RequireItRan(watched, kernel, record_.may_decline)};
  }

  Fault TestLowering(const Options& options) const {
    const Eager eager(registry_, options);
    return ForEachCase(DType::kF32, [&](size_t, const Arrays& inputs) {
      const Arrays expected = record_.reference(inputs);
      return InEveryLayout(inputs, TypesOf(inputs, DType::kF32), settings_.layouts, /*pairs=*/true,
                           [&](const auto& tensors) {
                             return Compare(eager.CallMany(record_.op, tensors), expected);
                           });
    });
  }

  void TestGradients() {
    std::mt19937 random(settings_.seed);
    std::set<std::string> ops;
    for (const std::vector<Dims>& shapes : record_.cases) {
      GradientCall call(record_, shapes, DType::kF32, *registry_);
      checks_.emplace_back(record_, call, RandomInputs(shapes, DType::kF32, random), random);
      ops.merge(call.gradient_ops);
    }
    // The gradient runs as a program, so that the graph passes are tested on it too.
    WithOnednnOffAndOn("gradient", [&](const Options& options) {
      return ForEachGradient(
          DType::kF32, /*pairs=*/true, /*report=*/nullptr,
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

  Fault TestGradientKernel(const Kernel& kernel, DType dtype) {
    WatchedKernel watched(*registry_, kernel, options_);
    Fault fault =
        ForEachGradient(dtype, dtype == kernel.dtypes[0], &watched.report,
                        [&](const Gradients& op, const auto& tensors, const Check& check) {
                          return watched.Call(op, tensors, check);
                        });
    const bool hard = dtype == kernel.dtypes[0] && watched.report.ran && settings_.layouts.empty();
    for (size_t n = 0; hard && !fault && n < checks_.size(); ++n) {
      if (!IsChosen(n)) continue;
      const GradientCall call(record_, record_.cases[n], dtype, *registry_);
      fault = {TestHardCases(watched, call.op, checks_[n].inputs(), call.types),
               static_cast<int>(n)};
      if (fault || n > 0) continue;
      std::mt19937 random(~settings_.seed);
      const GradientCheck other(record_, call, RandomInputs(record_.cases[n], DType::kF32, random),
                                random);
      const auto call_of = [&](const GradientCheck& check) {
        return std::pair<Arrays, Check>(
            check.inputs(), [&](const auto& got) { return check.Mismatch(call.op.inputs, got); });
      };
      fault.text =
          TestIndependence(watched, call.op, call.types, {call_of(other), call_of(checks_[n])});
    }
    return fault ? fault : Fault{RequireItRan(watched, kernel, record_.gradient_may_decline)};
  }

  // For every case, calls `run` for the gradients of all inputs together, and then of each alone.
  Fault ForEachGradient(
      DType dtype, bool pairs, SpyReport* report,
      const std::function<std::string(const Gradients&, const std::vector<Tensor>&, const Check&)>&
          run) const {
    for (size_t n = 0; n < checks_.size(); ++n) {
      if (!IsChosen(n)) continue;
      const GradientCall call(record_, record_.cases[n], dtype, *registry_);
      const Dims& all = call.op.inputs;
      for (int alone = -1; alone < (all.size() > 1 ? all.size() : 0); ++alone) {
        const Gradients op{record_.op, alone < 0 ? all : Dims{all[alone]}, call.op.outputs};
        const auto check = [&](const auto& tensors) {
          return run(op, tensors,
                     [&](const auto& got) { return checks_[n].Mismatch(op.inputs, got); });
        };
        Fault fault = InEveryLayout(checks_[n].inputs(), call.types, settings_.layouts,
                                    pairs && alone < 0, check, report);
        fault.case_number = static_cast<int>(n);
        if (fault) return fault;
      }
    }
    return {};
  }

  const Record& record_;
  std::shared_ptr<const Registry> registry_;
  const Settings& settings_;
  Options options_;
  std::vector<GradientCheck> checks_;  // There is one for each case.
  Outcome outcome_;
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

Outcome RunRecord(const Record& record, const std::shared_ptr<const Registry>& registry,
                  const Settings& settings) {
  const NoPrimitiveCache uncached;
  return Runner(record, registry, settings).Run();
}

void CheckSettings(const Registry& registry, const Settings& settings) {
  if (!settings.backend.empty()) registry.FindBackend(settings.backend);
  std::vector<std::string_view> names;
  for (const NamedLayout& layout : LayoutsFor({2, 2, 2})) names.push_back(layout.name);
  for (const std::string& layout : settings.layouts) {
    OARLOCK_ENFORCE(std::ranges::count(names, layout) > 0, "no layout ", Quoted(layout),
                    " is tested; use any of ", Join(names));
  }
}

}  // namespace oarlock::test::internal
