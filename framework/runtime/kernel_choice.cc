#include "oarlock/framework/runtime/kernel_choice.h"

#include <algorithm>

namespace oarlock::internal {
namespace {

OpKey KeyOfRequest(const KernelRequest& request, std::span<const AnyVariable> variables) {
  OpKey key;
  key.Reset(typeid(KernelRequest));
  key.Add(request.expendable, request.needs_exact, request.candidates.kernels.size());
  for (const AnyVariable variable : variables) key.Add(variable.code());
  return key;
}

PreparedKernel PrepareFor(const KernelRequest& request, const Binding& binding,
                          const CompileContext& context) {
  Problem problem = ProblemOf(request, binding);
  problem.derived = &context.weights;
  return PrepareKernel(problem, request.candidates, context);
}

void ChooseAgain(const KernelRequest& request, const KernelChoice& choice,
                 const CompileContext& context, Rebinder& r) {
  PreparedKernel kernel = PrepareFor(request, r.binding(), context);
  Rebinder::Require(NeedsSameSteps(kernel, r[choice.kernel]));
  for (size_t i = 0; i < choice.inputs.size(); ++i) {
    if (choice.inputs[i]) r.Set(choice.inputs[i], kernel.inputs[i]);
  }
  for (size_t i = 0; i < choice.outputs.size(); ++i) r.Set(choice.outputs[i], kernel.outputs[i]);
  r.Set(choice.kernel, std::move(kernel));
}

}  // namespace

Problem ProblemOf(const KernelRequest& request, const Binding& binding) {
  Problem problem{.op = binding[request.op].op,
                  .expendable = request.expendable,
                  .needs_exact = request.needs_exact,
                  .open_dims = request.open_dims};
  problem.inputs.reserve(request.inputs.size());
  problem.constants.resize(request.inputs.size());
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const TensorDesc& desc = problem.inputs.emplace_back(binding[request.inputs[i]]);
    if (request.constants[i])
      problem.constants[i] = TensorAccess::View(binding[request.constants[i]], desc);
  }
  for (const Variable<TensorType> output : request.outputs)
    problem.outputs.push_back(binding[output]);
  return problem;
}

KernelChoice ChooseKernel(const KernelRequest& request, const std::string& name,
                          ShapeRecorder& shapes, const CompileContext& context) {
  std::vector<AnyVariable> variables = {request.op};
  variables.insert(variables.end(), request.inputs.begin(), request.inputs.end());
  variables.insert(variables.end(), request.constants.begin(), request.constants.end());
  variables.insert(variables.end(), request.outputs.begin(), request.outputs.end());
  const bool varies = std::ranges::any_of(variables, &AnyVariable::varies);

  AnyVariable& known = shapes.Entry(KeyOfRequest(request, variables));
  const bool is_new = !known;
  try {
    if (is_new) known = shapes.New(PrepareFor(request, shapes.binding(), context), varies);
  } catch (const Error& error) {
    const Problem problem = ProblemOf(request, shapes.binding());
    Fail(error.code(), problem.op.name(), " ", Quoted(name), " on ", Join(problem.inputs), ": ",
         error.what());
  }

  KernelChoice choice{{known}};
  const PreparedKernel& kernel = shapes[choice.kernel];
  // The kernel holds its constants itself, so no step depends on the form that it wants them in.
  choice.inputs.resize(kernel.inputs.size());
  for (size_t i = 0; i < kernel.inputs.size(); ++i) {
    if (!request.constants[i]) choice.inputs[i] = shapes.Intern(kernel.inputs[i], varies);
  }
  for (const TensorDesc& output : kernel.outputs)
    choice.outputs.push_back(shapes.Intern(output, varies));
  if (is_new && varies) {
    variables.insert(variables.end(), choice.inputs.begin(), choice.inputs.end());
    variables.insert(variables.end(), choice.outputs.begin(), choice.outputs.end());
    shapes.Define(shapes.Reserve(), variables,
                  [=](Rebinder& r) { ChooseAgain(request, choice, context, r); });
  }
  return choice;
}

}  // namespace oarlock::internal
