// Binds contexts, with the calls and the tests of single ops.

#include <map>
#include <span>
#include <string>

#include "oarlock/tools/hosts/python/bindings.h"
#include "oarlock/tools/hosts/python/openmp.h"

namespace oarlock::python {
namespace {

// Passes the harness's questions on to Python. Both functions take a list of arrays and return one.
struct TestCallbacks {
  using Doubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;

  static const char* Reference(const oarlock_invocation* call) {
    auto& self = *static_cast<TestCallbacks*>(call->user);
    return self.Ask(self.reference, *call, call->num_outputs,
                    [&](size_t i, const DLTensor& result) { call->outputs[i] = result; });
  }

  static const char* Adjust(const oarlock_invocation* call) {
    auto& self = *static_cast<TestCallbacks*>(call->user);
    return self.Ask(self.adjust, *call, call->num_inputs, [&](size_t i, const DLTensor& result) {
      const DLTensor& input = call->inputs[i];
      if (!std::ranges::equal(ShapeOf(input), ShapeOf(result)))
        throw nb::value_error("adjust must keep the shapes of the inputs");
      std::copy_n(static_cast<const double*>(result.data), self.results[i].size(),
                  static_cast<double*>(input.data));
    });
  }

  static std::vector<size_t> ShapeOf(const DLTensor& t) { return {t.shape, t.shape + t.ndim}; }

  const char* Ask(nb::handle function, const oarlock_invocation& call, size_t count,
                  const auto& take) {
    const nb::gil_scoped_acquire locked;
    try {
      nb::list arrays;
      for (const DLTensor& input : std::span(call.inputs, call.num_inputs)) {
        const std::vector<size_t> shape = ShapeOf(input);
        arrays.append(nb::ndarray<nb::numpy, double>(input.data, shape.size(), shape.data())
                          .cast(nb::rv_policy::copy));
      }
      results = nb::cast<std::vector<Doubles>>(function(arrays));
      if (results.size() != count) {
        throw nb::value_error(("the test gave " + std::to_string(results.size()) +
                               " arrays, where " + std::to_string(count) + " are needed")
                                  .c_str());
      }
      for (size_t i = 0; i < count; ++i) take(i, ViewOf(Array(results[i])));
      return nullptr;
    } catch (...) {
      raised = std::current_exception();
      return "the test raised an exception";
    }
  }

  nb::handle reference;
  nb::handle adjust;
  std::vector<Doubles> results;
  std::exception_ptr raised;
};

void InitContext(Context* self, const std::map<std::string, std::string>& options,
                 const std::optional<nb::bytes>& openmp_of) {
  new (self)
      Context{MakeContext(options, openmp_of ? OpenMpPool(openmp_of->c_str()) : std::nullopt)};
}

uint64_t Fingerprint(const Context& self, uintptr_t address, size_t bytes) {
  const nb::gil_scoped_release unlocked;
  uint64_t fingerprint = 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives an address as a number.
  Check(oarlock_fingerprint(self.handle.get(), reinterpret_cast<void*>(address), bytes,
                            &fingerprint));
  return fingerprint;
}

void LoadOpLibrary(const Context& self, const nb::bytes& path) {
  Check(oarlock_context_load_op_library(self.handle.get(), path.c_str()));
}

nb::list Ops(const Context& self) {
  nb::list ops;
  while (const oarlock_op_info* op = oarlock_context_op(self.handle.get(), ops.size())) {
    Attributes defaults;
    for (const oarlock_attribute* a = op->attributes; a != nullptr; a = a->next)
      defaults[a->name] = ValueOf(*a);
    ops.append(nb::make_tuple(op->name, op->min_inputs, op->max_inputs, defaults, op->backends));
  }
  return ops;
}

Integers Infer(const Context& self, const char* op, const Attributes& attributes,
               std::vector<Type> types) {
  const std::vector<DLTensor> inputs = Placeholders(types);
  std::vector<oarlock_attribute> links = LinksOf(attributes);
  DLManagedTensorVersioned* output = nullptr;
  Check(oarlock_infer(self.handle.get(), op, Linked(links), inputs.data(), inputs.size(), &output,
                      1));
  const Result owner(output);
  return {output->dl_tensor.shape, output->dl_tensor.shape + output->dl_tensor.ndim};
}

void CallInto(const Context& self, const Array& output, const char* op,
              const Attributes& attributes, const std::vector<std::optional<Array>>& arrays,
              std::optional<size_t> gradient_of) {
  const nb::gil_scoped_release unlocked;
  std::vector<oarlock_attribute> links = LinksOf(attributes);
  const std::vector<DLTensor> inputs = ViewsOf(arrays);
  const DLTensor target = ViewOf(output);
  Check(gradient_of ? oarlock_gradient_into(self.handle.get(), op, Linked(links), inputs.data(),
                                            inputs.size(), *gradient_of, &target)
                    : oarlock_call_into(self.handle.get(), op, Linked(links), inputs.data(),
                                        inputs.size(), &target));
}

nb::tuple Test(const Context& self, const char* op, const Attributes& attributes,
               std::vector<std::vector<Type>> cases, nb::handle reference, nb::handle adjust,
               double tolerance, bool check_gradient, const char* may_decline, const char* layout,
               const char* backend, uint32_t seed) {
  std::vector<std::vector<DLTensor>> inputs(cases.size());
  std::vector<oarlock_test_case> listed(cases.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    inputs[i] = Placeholders(cases[i]);
    listed[i] = {inputs[i].data(), inputs[i].size()};
  }
  std::vector<oarlock_attribute> links = LinksOf(attributes);
  TestCallbacks callbacks{reference, adjust};
  const oarlock_op_test test{sizeof(test),
                             op,
                             Linked(links),
                             listed.data(),
                             listed.size(),
                             TestCallbacks::Reference,
                             TestCallbacks::Adjust,
                             &callbacks,
                             tolerance,
                             check_gradient ? 1 : 0,
                             may_decline,
                             layout,
                             backend,
                             seed};
  oarlock_verdict verdict = OARLOCK_FAILED;
  const char* report = nullptr;
  try {
    const nb::gil_scoped_release unlocked;
    Check(oarlock_test_op(self.handle.get(), &test, &verdict, &report));
  } catch (const Failure&) {
    if (callbacks.raised) std::rethrow_exception(callbacks.raised);
    throw;
  }
  return nb::make_tuple(static_cast<int>(verdict), TextOf(report));
}

}  // namespace

void BindContext(nb::module_& m) {
  nb::class_<Context>(m, "Context")
      .def("__init__", InitContext, nb::arg(), nb::arg().none())
      .def("load_op_library", LoadOpLibrary)
      .def("test", Test)
      .def("ops", Ops)
      .def("infer", Infer)
      .def("fingerprint", Fingerprint)
      .def("call_into", CallInto, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace oarlock::python
