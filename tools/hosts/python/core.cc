// The extension module oarlock._core, which binds the C interface for Python. _core.pyi declares
// and describes its methods.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"
#include "oarlock/tools/hosts/python/openmp.h"

namespace oarlock::python {
namespace {

namespace nb = nanobind;
using namespace handles;

using Array = nb::ndarray<nb::ro, nb::device::cpu>;
using Integers = std::vector<int64_t>;
using Attributes = std::map<std::string, AttributeValue>;
// This holds DLPack's type code, the number of bits, and the shape.
using Type = std::tuple<uint8_t, uint8_t, Integers>;

DLTensor ViewOf(const Array& array) {
  const auto [code, bits, lanes] = array.dtype();
  return {const_cast<void*>(array.data()),         {kDLCPU, 0},
          static_cast<int32_t>(array.ndim()),      {code, bits, lanes},
          const_cast<int64_t*>(array.shape_ptr()), const_cast<int64_t*>(array.stride_ptr())};
}

// None becomes a DLTensor that is all zero, which selects the input's default value.
std::vector<DLTensor> ViewsOf(const std::vector<std::optional<Array>>& arrays) {
  std::vector<DLTensor> views;
  views.reserve(arrays.size());
  for (const std::optional<Array>& array : arrays)
    views.push_back(array ? ViewOf(*array) : DLTensor());
  return views;
}

// The tensors have no data, and point into `types`.
std::vector<DLTensor> Placeholders(std::vector<Type>& types) {
  std::vector<DLTensor> tensors;
  tensors.reserve(types.size());
  for (auto& [code, bits, shape] : types)
    tensors.push_back({.device = {kDLCPU, 0},
                       .ndim = static_cast<int32_t>(shape.size()),
                       .dtype = {code, bits, 1},
                       .shape = shape.data()});
  return tensors;
}

// Decodes text from a model, which need not be valid UTF-8. `errors` is as for bytes.decode.
nb::object TextOf(std::string_view text, const char* errors = "backslashreplace") {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), errors);
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

std::vector<oarlock_attribute> LinksOf(const Attributes& attributes) {
  std::vector<oarlock_attribute> links;
  for (const auto& [name, value] : attributes) links.push_back(LinkTo(name, value));
  return links;
}

// Returns a numpy array that owns the result, or None if that is null. For a dtype that numpy
// itself lacks, it returns a tuple: the elements as unsigned integers, and DLPack's code and bits.
nb::object ArrayOf(Result result) {
  if (result == nullptr) return nb::none();
  const DLTensor t = result->dl_tensor;
  const nb::capsule owner(result.release(), [](void* held) noexcept {
    Destroy()(static_cast<DLManagedTensorVersioned*>(held));
  });
  const std::vector<size_t> shape(t.shape, t.shape + t.ndim);
  const auto array = [&](uint8_t code, uint8_t bits) {
    return nb::cast(nb::ndarray<nb::numpy>(t.data, shape.size(), shape.data(), owner, t.strides,
                                           {code, bits, 1}));
  };
  const auto [code, bits, lanes] = t.dtype;
  if (bits >= 8 && (code <= kDLFloat || code == kDLBool)) return array(code, bits);
  return nb::make_tuple(array(kDLUInt, std::max<uint8_t>(bits, 8)), code, bits);
}

// Lets Python stop a run, by a signal such as Ctrl-C or by the caller's own function. Asking takes
// the GIL, so it is done only now and then.
struct Interruption {
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{20};

  static int32_t Ask(void* user) {
    Interruption& self = *static_cast<Interruption*>(user);
    if (Clock::now() - self.asked < kInterval) return 0;
    const nb::gil_scoped_acquire locked;
    self.asked = Clock::now();
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      return !self.cancelled.is_none() && nb::bool_(self.cancelled()) ? 1 : 0;
    } catch (const nb::python_error&) {
      self.raised = std::current_exception();
      return 1;
    }
  }

  nb::handle cancelled;
  Clock::time_point asked = Clock::now();
  std::exception_ptr raised;
};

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

struct Context {
  Context(const std::map<std::string, std::string>& options,
          const std::optional<nb::bytes>& openmp_of)
      : handle(MakeContext(options, openmp_of ? OpenMpPool(openmp_of->c_str()) : std::nullopt)) {}

  void LoadOpLibrary(const nb::bytes& path) const {
    Check(oarlock_context_load_op_library(handle.get(), path.c_str()));
  }

  nb::list Ops() const {
    nb::list ops;
    while (const oarlock_op_info* op = oarlock_context_op(handle.get(), ops.size())) {
      Attributes defaults;
      for (const oarlock_attribute* a = op->attributes; a != nullptr; a = a->next)
        defaults[a->name] = ValueOf(*a);
      ops.append(nb::make_tuple(op->name, op->min_inputs, op->max_inputs, defaults, op->backends));
    }
    return ops;
  }

  Integers Infer(const char* op, const Attributes& attributes, std::vector<Type> types) const {
    const std::vector<DLTensor> inputs = Placeholders(types);
    std::vector<oarlock_attribute> links = LinksOf(attributes);
    DLManagedTensorVersioned* output = nullptr;
    Check(oarlock_infer(handle.get(), op, Linked(links), inputs.data(), inputs.size(), &output, 1));
    const Result owner(output);
    return {output->dl_tensor.shape, output->dl_tensor.shape + output->dl_tensor.ndim};
  }

  void CallInto(const Array& output, const char* op, const Attributes& attributes,
                const std::vector<std::optional<Array>>& arrays,
                std::optional<size_t> gradient_of) const {
    const nb::gil_scoped_release unlocked;
    std::vector<oarlock_attribute> links = LinksOf(attributes);
    const std::vector<DLTensor> inputs = ViewsOf(arrays);
    const DLTensor target = ViewOf(output);
    Check(gradient_of ? oarlock_gradient_into(handle.get(), op, Linked(links), inputs.data(),
                                              inputs.size(), *gradient_of, &target)
                      : oarlock_call_into(handle.get(), op, Linked(links), inputs.data(),
                                          inputs.size(), &target));
  }

  nb::tuple Test(const char* op, const Attributes& attributes, std::vector<std::vector<Type>> cases,
                 nb::handle reference, nb::handle adjust, double tolerance, bool check_gradient,
                 const char* may_decline, const char* layout, const char* backend,
                 uint32_t seed) const {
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
      Check(oarlock_test_op(handle.get(), &test, &verdict, &report));
    } catch (const Failure&) {
      if (callbacks.raised) std::rethrow_exception(callbacks.raised);
      throw;
    }
    return nb::make_tuple(static_cast<int>(verdict), TextOf(report));
  }

  Owned<oarlock_context> handle;
};

struct State {
  nb::object Get(size_t input) const {
    DLManagedTensorVersioned* value = nullptr;
    Check(oarlock_state_get(handle.get(), input, &value));
    return ArrayOf(Result(value));
  }

  Owned<oarlock_state> handle;
};

struct Session {
  Session(const Context& context, const nb::bytes& path, const std::optional<nb::bytes>& model) {
    const char* name = path.c_str();
    const void* bytes = model ? model->data() : nullptr;
    const size_t size = model ? model->size() : 0;
    const nb::gil_scoped_release unlocked;
    handle = Load(context.handle.get(), name, bytes, size);
  }

  nb::list Values(bool outputs) const {
    nb::list values;
    while (const oarlock_value_info* v = (outputs ? oarlock_session_output : oarlock_session_input)(
               handle.get(), values.size())) {
      nb::list shape;
      for (int axis = 0; axis < v->ndim; ++axis) {
        const bool named = v->symbols != nullptr && *v->symbols[axis] != '\0';
        shape.append(v->shape[axis] >= 0 ? nb::cast(v->shape[axis])
                     : named             ? TextOf(v->symbols[axis])
                                         : nb::none());
      }
      // surrogateescape keeps names distinct as strings if they are distinct as bytes.
      values.append(nb::make_tuple(TextOf({v->name, v->name_length}, "surrogateescape"),
                                   v->dtype.code, v->dtype.bits, shape, v->has_default != 0,
                                   v->is_sequence != 0, v->is_optional != 0));
    }
    return values;
  }

  nb::list ExternalFiles() const {
    nb::list files;
    while (const char* path = oarlock_session_external_file(handle.get(), files.size()))
      files.append(nb::bytes(path));
    return files;
  }

  State NewState(const std::vector<size_t>& outputs, const std::vector<size_t>& inputs) const {
    oarlock_state* state = nullptr;
    Check(oarlock_state_create(handle.get(), outputs.data(), inputs.data(),
                               std::min(outputs.size(), inputs.size()), &state));
    return {Owned<oarlock_state>(state)};
  }

  // Python has checked the dtypes, and passes those that numpy itself lacks as unsigned integers.
  std::vector<DLTensor> InputViews(const std::vector<std::optional<Array>>& arrays) const {
    std::vector<DLTensor> views = ViewsOf(arrays);
    for (size_t i = 0; i < views.size(); ++i) {
      const oarlock_value_info* input = oarlock_session_input(handle.get(), i);
      if (arrays[i] && input != nullptr &&
          std::max<uint8_t>(input->dtype.bits, 8) == views[i].dtype.bits)
        views[i].dtype = input->dtype;
    }
    return views;
  }

  // `targets` is empty, or has an entry for each output.
  nb::list Run(const std::vector<std::optional<Array>>& inputs, State* state,
               const std::vector<std::optional<Array>>& targets, nb::handle cancelled) const {
    const std::vector<DLTensor> views = ViewsOf(targets);
    // The caller's function is asked at the start too, so that it can stop a series of short runs.
    Interruption interruption{cancelled};
    if (!cancelled.is_none()) interruption.asked -= Interruption::kInterval;
    std::vector<Result> results;
    try {
      const nb::gil_scoped_release unlocked;
      results = handles::Run(handle.get(), InputViews(inputs),
                             {.state = state != nullptr ? state->handle.get() : nullptr,
                              .targets = views.empty() ? nullptr : views.data(),
                              .cancelled = Interruption::Ask,
                              .user = &interruption});
    } catch (const Failure&) {
      if (interruption.raised) std::rethrow_exception(interruption.raised);
      throw;
    }
    nb::list arrays;
    for (Result& result : results) arrays.append(ArrayOf(std::move(result)));
    return arrays;
  }

  std::string Explain(const std::vector<std::optional<Array>>& inputs) const {
    const nb::gil_scoped_release unlocked;
    return handles::Explain(handle.get(), InputViews(inputs));
  }

  Owned<oarlock_session> handle;
};

// Sets the Python exception from oarlock._errors that matches the status.
void Raise(oarlock_status status, const char* message) {
  const char* kind = status == OARLOCK_UNSUPPORTED     ? "Unsupported"
                     : status == OARLOCK_OUT_OF_MEMORY ? "OutOfMemory"
                     : status == OARLOCK_CANCELLED     ? "Cancelled"
                     : status == OARLOCK_INTERNAL      ? "Error"
                                                       : "InvalidArgument";
  const nb::object type = nb::module_::import_("oarlock._errors").attr(kind);
  PyErr_SetObject(type.ptr(), TextOf(message).ptr());
}

void Translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    Raise(failure.status, failure.what());
  } catch (const std::bad_alloc&) {
    Raise(OARLOCK_OUT_OF_MEMORY, "out of memory");
  }
}

}  // namespace

NB_MODULE(_core, m) {  // NOLINT(performance-unnecessary-value-param)
  // Caches and daemon threads may hold sessions until the process exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(Translate);
  nb::class_<Context>(m, "Context")
      .def(nb::init<const std::map<std::string, std::string>&, const std::optional<nb::bytes>&>(),
           nb::arg(), nb::arg().none())
      .def("load_op_library", &Context::LoadOpLibrary)
      .def("test", &Context::Test)
      .def("ops", &Context::Ops)
      .def("infer", &Context::Infer)
      .def("call_into", &Context::CallInto, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none());
  nb::class_<State>(m, "State").def("get", &State::Get);
  nb::class_<Session>(m, "Session")
      .def(nb::init<const Context&, const nb::bytes&, const std::optional<nb::bytes>&>(), nb::arg(),
           nb::arg(), nb::arg().none())
      .def("values", &Session::Values)
      .def("external_files", &Session::ExternalFiles)
      .def("new_state", &Session::NewState)
      .def("run", &Session::Run, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("explain", &Session::Explain);
}

}  // namespace oarlock::python
