#include "oarlock/tests/harness/runner.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "oarlock/framework/core/resolver.h"
#include "oarlock/framework/runtime/eager.h"
#include "oarlock/framework/runtime/session.h"
#include "oarlock/platform/flags.h"
#include "oarlock/tests/harness/compare.h"
#include "oarlock/tests/harness/gradient.h"
#include "oarlock/tests/harness/layouts.h"
#include "oarlock/tests/harness/spy.h"

DEFINE_string(test_layout, "", "Test op inputs in this layout only.");
DEFINE_string(test_backend, "", "Test the kernels of this backend only.");
DEFINE_uint32(test_seed, 1, "The seed of the op tests' inputs.");

namespace oarlock::test::internal {
namespace {

using Placement = std::vector<NamedLayout>;  // For each input.

// An input whose rank lacks the one layout asked for stays row-major.
std::vector<NamedLayout> Candidates(const Dims& dims) {
  std::vector<NamedLayout> all = LayoutsFor(dims);
  const auto only = std::ranges::find(all, FLAGS_test_layout, &NamedLayout::name);
  if (FLAGS_test_layout.empty()) return all;
  return {only != all.end() ? *only : all[0]};
}

// Every combination of layouts for the first `crossed` inputs. The others take turns.
std::vector<Placement> Placements(const Arrays& inputs, size_t crossed) {
  std::vector<Placement> placements = {{}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<NamedLayout> layouts = Candidates(inputs[i].dims);
    std::vector<Placement> longer;
    for (const Placement& placement : placements) {
      for (size_t k = 0; k < (i < crossed ? layouts.size() : 1); ++k) {
        const size_t pick = i < crossed ? k : (longer.size() + i) % layouts.size();
        longer.emplace_back(placement).push_back(layouts[pick]);
      }
    }
    placements = std::move(longer);
  }
  return placements;
}

double Representable(DType dtype, double value) {
  if (!IsFloat(dtype)) value = std::round(value);
  if (ToString(dtype).starts_with('u')) value = std::abs(value);
  int64_t element = 0;
  StoreDouble(dtype, value, &element);
  return LoadAsDouble(dtype, &element);
}

class Runner {
 public:
  Runner(const Record& record, std::shared_ptr<const Registry> registry)
      : record_(record), registry_(std::move(registry)), options_(OptionsFromFlags()) {
    options_.plan_cache_capacity = 0;
  }

  std::vector<std::string> Run() {
    const std::vector<Kernel>& kernels = registry_->Kernels(record_.op.name());
    if (!record_.reference || record_.cases.empty() || kernels.empty()) {
      return {ToString(record_.op) + " needs a Reference, a case and a kernel"};
    }
    if (!record_.kernel.empty() && std::ranges::count(kernels, record_.kernel, &Kernel::name) == 0)
      return {StrCat(record_.op, " has no kernel ", Quoted(record_.kernel))};
    for (const Kernel& kernel : kernels) {
      if (!record_.kernel.empty() && record_.kernel != kernel.name) continue;
      const Backend& backend = registry_->FindBackend(kernel.backend);
      if (!FLAGS_test_backend.empty() && FLAGS_test_backend != backend.name) continue;
      if (backend.disabled && !backend.disabled(options_, kernel.op).empty()) continue;
      for (const DType dtype : kernel.dtypes) {
        const std::string fault = TestKernel(kernel, dtype);
        Note(StrCat("kernel ", kernel.backend, "/", kernel.name, " for ", dtype), fault);
        if (!fault.empty()) break;
      }
    }
    for (const bool onednn : {false, true}) {
      if (!record_.check_gradient || (onednn && !options_.use_onednn)) continue;
      Note(StrCat("gradient with oneDNN ", onednn ? "on" : "off"), TestGradient(onednn));
    }
    return failures_;
  }

 private:
  void Note(const std::string& subject, const std::string& fault) {
    if (fault.empty()) return;
    failures_.push_back(
        StrCat(record_.op, ", ", subject, ", --test_seed=", FLAGS_test_seed, ": ", fault));
  }

  DType DTypeOfInput(size_t input, DType dtype) const {
    const auto found = record_.dtypes.find(static_cast<int>(input));
    return found != record_.dtypes.end() ? found->second : dtype;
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
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (double& value : inputs[i].values) value = Representable(DTypeOfInput(i, dtype), value);
    }
    return inputs;
  }

  // Calls `check` with the inputs in each placement, until it returns a fault.
  std::string InEveryLayout(
      const Arrays& inputs, DType dtype, size_t crossed,
      const std::function<std::string(const std::vector<Tensor>&)>& check) const {
    const std::vector<Placement> placements = Placements(inputs, crossed);
    for (size_t n = 0; n < std::max<size_t>(placements.size(), 2); ++n) {
      const Placement& placement = placements[n % placements.size()];
      std::vector<Tensor> tensors;
      std::vector<std::string> names;
      for (size_t i = 0; i < inputs.size(); ++i) {
        // Kernels treat weights otherwise when they are constant.
        const bool constant = i > 0 && n % 2 == 1;
        const Tensor tensor = inputs[i].ToTensor(DTypeOfInput(i, dtype), placement[i].layout);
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

  std::string TestKernel(const Kernel& kernel, DType dtype) const {
    SpyReport report;
    const Eager eager(SpyOn(*registry_, kernel, report), options_);
    std::mt19937 random(FLAGS_test_seed);
    std::string last_refusal;
    // Layouts are settled before dtypes matter, so the first dtype tests every pair for them all.
    const size_t crossed = dtype == kernel.dtypes[0] ? 2 : 1;
    const bool excused = std::ranges::count(record_.may_decline, kernel.backend) > 0 ||
                         !FLAGS_test_layout.empty() || options_.strict_math ||
                         (record_.kernel.empty() && IsTuned(*registry_, kernel));
    for (const std::vector<Dims>& shapes : record_.cases) {
      if (!record_.kernel.empty()) report.ran = false;
      const Arrays inputs = RandomInputs(shapes, dtype, random);
      const Arrays expected = record_.reference(inputs);
      std::string fault = InEveryLayout(
          inputs, dtype, crossed, [&](const std::vector<Tensor>& tensors) -> std::string {
            report.declined.clear();
            std::vector<Tensor> outputs;
            try {
              outputs = eager.CallMany(record_.op, tensors);
            } catch (const Error&) {
              if (report.declined.empty()) throw;
            }
            if (!report.declined.empty()) {
              last_refusal = report.declined;
              return "";
            }
            if (!report.fault.empty()) return report.fault;
            if (outputs.size() != expected.size())
              return "the reference has another number of outputs";
            for (size_t i = 0; i < outputs.size(); ++i) {
              const bool f32 = outputs[i].dtype() == DType::kF32;
              const std::string mismatch =
                  Mismatch(outputs[i], expected[i], f32 ? record_.tolerance : -1);
              if (!mismatch.empty()) return StrCat("output ", i, ": ", mismatch);
            }
            return "";
          });
      if (!fault.empty()) return fault;
      if (!record_.kernel.empty() && !report.ran && !excused) break;
    }
    if (report.ran || excused) return "";
    return "it never ran" + (last_refusal.empty() ? "" : "; it declined: " + last_refusal);
  }

  std::string TestGradient(bool onednn) const {
    if (!record_.op.model().has_gradient()) return "the op has no Grad";
    Options options = options_;
    options.use_onednn = onednn;
    std::mt19937 random(FLAGS_test_seed);
    for (const std::vector<Dims>& shapes : record_.cases) {
      const GradientCheck check(record_, RandomInputs(shapes, DType::kF32, random), random);
      const Session session(check.program(), registry_, options);
      std::string fault = InEveryLayout(
          check.inputs(), DType::kF32, /*crossed=*/2,
          [&](const std::vector<Tensor>& tensors) { return check.Mismatch(session.Run(tensors)); });
      if (!fault.empty()) return fault;
    }
    return "";
  }

  const Record& record_;
  std::shared_ptr<const Registry> registry_;
  Options options_;
  std::vector<std::string> failures_;
};

}  // namespace

std::vector<std::string> RunRecord(const Record& record,
                                   const std::shared_ptr<const Registry>& registry) {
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
