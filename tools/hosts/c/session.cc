// Implements the programs and sessions of the C interface.

#include "oarlock/framework/runtime/session.h"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/graph/lowering.h"
#include "oarlock/framework/paddle/import.h"
#include "oarlock/tools/hosts/c/boundary.h"
#include "oarlock/tools/hosts/c/context.h"
#include "oarlock/tools/hosts/c/tensors.h"
#include "oarlock/tools/report/report.h"

using namespace oarlock;
using namespace oarlock::c_api;

// NOLINTBEGIN(readability-identifier-naming): the C interface names them.

struct oarlock_program {
  std::shared_ptr<const Registry> registry;
  Options options;
  Program program;
  internal::ExternalFiles files;
};

struct oarlock_session {
  explicit oarlock_session(const oarlock_program& from)
      : session(from.program, from.registry, from.options),
        files(from.files.begin(), from.files.end()) {
    const Program& program = session.program();
    for (const InputSpec& spec : program.inputs()) inputs.push_back(InfoOf(spec));
    for (const std::string& name : program.output_names()) {
      const auto declared = program.data().declared.find(name);
      outputs.push_back(declared != program.data().declared.end()
                            ? InfoOf(declared->second)
                            : oarlock_value_info{.size = sizeof(oarlock_value_info),
                                                 .name = name.c_str(),
                                                 .ndim = -1,
                                                 .name_length = name.size()});
    }
  }

  // The result points into `spec` and into `symbols`, so it lives as long as the session.
  oarlock_value_info InfoOf(const InputSpec& spec) {
    std::vector<const char*>& names = symbols.emplace_back();
    for (const std::string& symbol : spec.symbols) names.push_back(symbol.c_str());
    return {sizeof(oarlock_value_info),
            spec.name.c_str(),
            ToDlpack(spec.dtype),
            spec.dims ? spec.dims->size() : -1,
            spec.dims ? spec.dims->begin() : nullptr,
            names.empty() ? nullptr : names.data(),
            spec.default_value.defined() ? 1 : 0,
            spec.name.size(),
            spec.is_sequence ? 1 : 0,
            spec.is_optional ? 1 : 0};
  }

  Session session;
  std::vector<std::string> files;
  std::deque<std::vector<const char*>> symbols;
  std::vector<oarlock_value_info> inputs;
  std::vector<oarlock_value_info> outputs;
};

struct oarlock_state {
  State state;
};

// NOLINTEND(readability-identifier-naming)

namespace {

std::vector<Value> ValuesOf(const oarlock_value* ids, size_t count) {
  std::vector<Value> values;
  for (const oarlock_value id : RequiredSpan(ids, count, "the values")) values.push_back({id});
  return values;
}

// The copy's memory goes back to the system once a kernel has packed it.
Tensor CopyOfConstant(const oarlock_program& program, const Tensor& given) {
  internal::CheckSize(given.desc().type(), program.options.max_tensor_bytes);
  return internal::TensorAccess::AsEvictableConstant(given.CopyTo(Layout::RowMajor(given.dims())));
}

// Returns the caller's memory for an output, or a tensor that is not defined.
Tensor TargetOf(const oarlock_run_options& options, size_t output, const TensorType& type) {
  if (options.place_output != nullptr) {
    const Tensor placeholder = Placeholder(type);
    const DLTensor view = ViewOf(placeholder);
    void* memory = options.place_output(options.user, output, &view);
    return memory == nullptr ? Tensor() : Tensor::Borrow(memory, type.dtype, type.dims);
  }
  if (options.targets == nullptr || IsAllZero(options.targets[output])) return {};
  return BorrowOutput(options.targets[output]);
}

// Creates an oarlock_program around the Program that `make` returns.
void Create(const oarlock_context* context, oarlock_program** program,
            FunctionRef<Program(const Options&, internal::ExternalFiles*)> make) {
  const oarlock_context& from = Required(context, "context");
  oarlock_program*& result = Required(program, "program");
  internal::ExternalFiles files;
  Program made = make(from.options, &files);
  result = new oarlock_program{from.registry, from.options, std::move(made), std::move(files)};
}

}  // namespace

oarlock_status oarlock_program_create(const oarlock_context* context, oarlock_program** program) {
  return Guard([&] {
    Create(context, program, [](const Options&, internal::ExternalFiles*) { return Program(); });
  });
}

oarlock_status oarlock_program_load(const oarlock_context* context, const char* path,
                                    const void* bytes, size_t size, oarlock_program** program) {
  return Guard([&] {
    Create(context, program, [&](const Options& options, internal::ExternalFiles* files) {
      if (bytes == nullptr)
        return internal::ImportModelFile(RequiredString(path, "path"), options, {context->registry},
                                         files);
      return internal::ImportModelBytes({static_cast<const char*>(bytes), size},
                                        path == nullptr ? "" : path, options, {context->registry},
                                        files);
    });
  });
}

void oarlock_program_destroy(oarlock_program* program) {
  Guard([&] { delete program; });
}

oarlock_status oarlock_program_input(oarlock_program* program, const oarlock_value_info* input,
                                     oarlock_value* value) {
  return Guard([&] {
    const oarlock_value_info& info =
        SizeChecked(input, "input", offsetof(oarlock_value_info, name_length));
    OARLOCK_ENFORCE(info.has_default == 0, "only the inputs of a loaded model have defaults");
    InputSpec spec{RequiredString(info.name, "name"), FromDlpack(info.dtype)};
    if (info.ndim >= 0) {
      const std::span<const int64_t> shape = RequiredSpan(info.shape, info.ndim, "shape");
      OARLOCK_ENFORCE(std::ranges::all_of(shape, [](int64_t size) { return size >= -1; }),
                      "a size is below -1");
      spec.dims = Dims(shape.begin(), shape.end());
    }
    for (int axis = 0; info.symbols != nullptr && axis < info.ndim; ++axis)
      spec.symbols.emplace_back(RequiredString(info.symbols[axis], "a symbol"));
    oarlock_value& result = Required(value, "value");
    result = Required(program, "program").program.Input(spec).id;
  });
}

oarlock_status oarlock_program_constant(oarlock_program* program, const DLTensor* tensor,
                                        oarlock_value* value) {
  return Guard([&] {
    const Tensor copy =
        CopyOfConstant(Required(program, "program"), Borrow(Required(tensor, "tensor")));
    oarlock_value& result = Required(value, "value");
    result = program->program.Constant(copy).id;
  });
}

oarlock_status oarlock_program_add(oarlock_program* program, const char* op,
                                   const oarlock_attribute* attributes, const oarlock_value* inputs,
                                   size_t num_inputs, oarlock_value* outputs, size_t num_outputs) {
  return Guard([&] {
    const Op made =
        Required(program, "program").registry->MakeOp(RequiredString(op, "op"), MapOf(attributes));
    CheckOutputCount(outputs, num_outputs, made.model().arity().outputs);
    std::ranges::transform(program->program.AddMany(made, ValuesOf(inputs, num_inputs)), outputs,
                           &Value::id);
  });
}

oarlock_status oarlock_program_add_onnx(oarlock_program* program, const char* op,
                                        const oarlock_attribute* attributes,
                                        const oarlock_value* inputs, size_t num_inputs,
                                        oarlock_value* outputs, size_t num_outputs) {
  return Guard([&] {
    CheckOutputCount(outputs, num_outputs, num_outputs);
    std::vector<std::optional<Value>> operands;
    for (const Value value : ValuesOf(inputs, num_inputs))
      operands.push_back(value == Value() ? std::nullopt : std::optional(value));
    std::ranges::transform(
        internal::AddOnnxNode(Required(program, "program").program, RequiredString(op, "op"),
                              MapOf(attributes), operands, num_outputs),
        outputs, &Value::id);
  });
}

oarlock_status oarlock_program_add_gradient(oarlock_program* program, const char* op,
                                            const oarlock_attribute* attributes,
                                            const oarlock_value* inputs, size_t num_inputs,
                                            size_t of, oarlock_value* gradient) {
  return Guard([&] {
    const Gradients made{
        Required(program, "program").registry->MakeOp(RequiredString(op, "op"), MapOf(attributes)),
        {static_cast<int64_t>(of)}};
    oarlock_value& result = Required(gradient, "gradient");
    result = program->program.AddMany(made, ValuesOf(inputs, num_inputs))[0].id;
  });
}

oarlock_status oarlock_program_make_constant(oarlock_program* program, const char* input,
                                             const DLTensor* tensor, int32_t copy) {
  return Guard([&] {
    oarlock_program& changed = Required(program, "program");
    const Tensor given = Borrow(Required(tensor, "tensor"));
    changed.program.MakeConstant(RequiredString(input, "input"),
                                 copy != 0 ? CopyOfConstant(changed, given) : given);
  });
}

oarlock_status oarlock_program_backward(oarlock_program* program, oarlock_value loss,
                                        const oarlock_value* parameters, size_t count,
                                        oarlock_value* gradients) {
  return Guard([&] {
    CheckOutputCount(gradients, count, count);
    std::ranges::transform(
        AppendBackward(Required(program, "program").program, {loss}, ValuesOf(parameters, count)),
        gradients, &Value::id);
  });
}

oarlock_status oarlock_program_output(oarlock_program* program, const char* name,
                                      oarlock_value value) {
  return Guard(
      [&] { Required(program, "program").program.Output(RequiredString(name, "name"), {value}); });
}

oarlock_status oarlock_session_create(const oarlock_program* program, oarlock_session** session) {
  return Guard([&] {
    oarlock_session*& result = Required(session, "session");
    result = new oarlock_session(Required(program, "program"));
  });
}

void oarlock_session_destroy(oarlock_session* session) {
  Guard([&] { delete session; });
}

const oarlock_value_info* oarlock_session_input(const oarlock_session* session, size_t index) {
  return session != nullptr && index < session->inputs.size() ? &session->inputs[index] : nullptr;
}

const oarlock_value_info* oarlock_session_output(const oarlock_session* session, size_t index) {
  return session != nullptr && index < session->outputs.size() ? &session->outputs[index] : nullptr;
}

const char* oarlock_session_external_file(const oarlock_session* session, size_t index) {
  return session != nullptr && index < session->files.size() ? session->files[index].c_str()
                                                             : nullptr;
}

oarlock_status oarlock_session_run(const oarlock_session* session, const DLTensor* inputs,
                                   size_t num_inputs, DLManagedTensorVersioned** outputs,
                                   size_t num_outputs) {
  return Guard([&] {
    CheckOutputCount(outputs, num_outputs, Required(session, "session").outputs.size());
    ExportTensors(session->session.Run(Borrow(inputs, num_inputs)), outputs);
  });
}

oarlock_status oarlock_state_create(const oarlock_session* session, const size_t* outputs,
                                    const size_t* inputs, size_t count, oarlock_state** state) {
  return Guard([&] {
    const std::span<const size_t> from = RequiredSpan(outputs, count, "outputs");
    const std::span<const size_t> to = RequiredSpan(inputs, count, "inputs");
    std::vector<std::pair<size_t, size_t>> ties(count);
    for (size_t i = 0; i < count; ++i) ties[i] = {from[i], to[i]};
    oarlock_state*& result = Required(state, "state");
    result =
        new oarlock_state{State::OfIndices(Required(session, "session").session.program(), ties)};
  });
}

void oarlock_state_destroy(oarlock_state* state) {
  Guard([&] { delete state; });
}

oarlock_status oarlock_state_get(const oarlock_state* state, size_t input,
                                 DLManagedTensorVersioned** value) {
  return Guard([&] {
    ExportTensors({Required(state, "state").state.Get(input)}, &Required(value, "value"));
  });
}

oarlock_status oarlock_session_run_with(const oarlock_session* session,
                                        const oarlock_run_options* options, const DLTensor* inputs,
                                        size_t num_inputs, DLManagedTensorVersioned** outputs,
                                        size_t num_outputs) {
  return Guard([&] {
    CheckOutputCount(outputs, num_outputs, Required(session, "session").outputs.size());
    const oarlock_run_options& given = SizeChecked(options, "options");
    RunOptions run{.state = given.state != nullptr ? &given.state->state : nullptr};
    if (given.cancelled != nullptr)
      run.cancelled = [&] { return AskHost(given.cancelled, given.user); };
    std::vector<bool> has_target(num_outputs);
    run.place_output = [&](size_t i, const TensorType& type) {
      Tensor target = TargetOf(given, i, type);
      has_target[i] = target.defined();
      return target;
    };
    std::vector<Tensor> results = session->session.RunWith(Borrow(inputs, num_inputs), run);
    for (size_t i = 0; i < num_outputs; ++i) {
      if (has_target[i]) results[i] = {};
    }
    ExportTensors(std::move(results), outputs);
  });
}

oarlock_status oarlock_session_explain(const oarlock_session* session, const DLTensor* inputs,
                                       size_t num_inputs, const char** json) {
  return Guard([&] {
    thread_local std::string text;
    const char*& result = Required(json, "json");
    text = report::PlanAsJson(
        Required(session, "session").session.Explain(Borrow(inputs, num_inputs)), {});
    result = text.c_str();
  });
}
