// Binds sessions and their states.

#include <chrono>
#include <exception>
#include <string>

#include "oarlock/tools/hosts/python/bindings.h"

namespace oarlock::python {
namespace {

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
    handle = MakeSession(Load(context.handle.get(), name, bytes, size).get());
  }

  explicit Session(const Program& program)
      : borrowed(program.borrowed), handle(MakeSession(program.handle.get())) {}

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

  std::vector<Array> borrowed;
  Owned<oarlock_session> handle;
};

}  // namespace

void BindSession(nb::module_& m) {
  nb::class_<State>(m, "State").def("get", &State::Get);
  nb::class_<Session>(m, "Session")
      .def(nb::init<const Context&, const nb::bytes&, const std::optional<nb::bytes>&>(), nb::arg(),
           nb::arg(), nb::arg().none())
      .def(nb::init<const Program&>())
      .def("values", &Session::Values)
      .def("external_files", &Session::ExternalFiles)
      .def("new_state", &Session::NewState)
      .def("run", &Session::Run, nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none())
      .def("explain", &Session::Explain);
}

}  // namespace oarlock::python
