// Binds programs that Python builds op by op.

#include <cstdint>
#include <vector>

#include "oarlock/tools/hosts/python/bindings.h"

namespace oarlock::python {
namespace {

using Values = std::vector<oarlock_value>;

void InitProgram(Program* self, const Context& context) {
  oarlock_program* program = nullptr;
  Check(oarlock_program_create(context.handle.get(), &program));
  new (self) Program{Owned<oarlock_program>(program)};
}

oarlock_value AddInput(const Program& self, const char* name, const Type& type) {
  const auto& [code, bits, shape] = type;
  const oarlock_value_info info{
      sizeof(info), name, {code, bits, 1}, static_cast<int32_t>(shape.size()), shape.data()};
  oarlock_value value = 0;
  Check(oarlock_program_input(self.handle.get(), &info, &value));
  return value;
}

oarlock_value AddConstant(const Program& self, const Array& array) {
  const DLTensor tensor = ViewOf(array);
  oarlock_value value = 0;
  Check(oarlock_program_constant(self.handle.get(), &tensor, &value));
  return value;
}

void MakeConstant(Program& self, const char* input, const Array& array) {
  const DLTensor tensor = ViewOf(self.borrowed.emplace_back(array));
  Check(oarlock_program_make_constant(self.handle.get(), input, &tensor, /*copy=*/0));
}

template <auto add>
Values AddOp(const Program& self, const char* op, const Attributes& attributes,
             const Values& inputs, size_t count) {
  std::vector<oarlock_attribute> links = LinksOf(attributes);
  Values outputs(count);
  Check(add(self.handle.get(), op, Linked(links), inputs.data(), inputs.size(), outputs.data(),
            count));
  return outputs;
}

oarlock_value AddGradient(const Program& self, const char* op, const Attributes& attributes,
                          const Values& inputs, size_t of) {
  std::vector<oarlock_attribute> links = LinksOf(attributes);
  oarlock_value value = 0;
  Check(oarlock_program_add_gradient(self.handle.get(), op, Linked(links), inputs.data(),
                                     inputs.size(), of, &value));
  return value;
}

void AddOutput(const Program& self, const char* name, oarlock_value value) {
  Check(oarlock_program_output(self.handle.get(), name, value));
}

}  // namespace

void BindProgram(nb::module_& m) {
  nb::class_<Program>(m, "Program")
      .def("__init__", InitProgram)
      .def("input", AddInput)
      .def("constant", AddConstant)
      .def("make_constant", MakeConstant)
      .def("add", AddOp<oarlock_program_add>)
      .def("add_onnx", AddOp<oarlock_program_add_onnx>)
      .def("add_gradient", AddGradient)
      .def("output", AddOutput);
}

}  // namespace oarlock::python
