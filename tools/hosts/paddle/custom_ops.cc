// Defines Paddle's custom ops oarlock_<inputs>_<outputs>. Each calls the op that its first
// attribute names. Its second has a line for each attribute of that op: the name, a letter for the
// type, and the values.

#include <paddle/phi/api/all.h>
#include <type_traits>

#include <algorithm>
#include <charconv>
#include <iterator>
#include <sstream>

#include "oarlock/tools/hosts/paddle/bridge.h"

namespace oarlock::paddle_host {
namespace {

using Given = std::vector<paddle::any>;

Call CallOf(const Given& given) {
  Call call{paddle::any_cast<std::string>(given.at(0))};
  std::istringstream lines(paddle::any_cast<std::string>(given.at(1)));
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    char type = 0;
    std::string text;
    std::getline(words >> name >> type >> std::ws, text);
    std::istringstream numbers(text);
    const Shape integers(std::istream_iterator<int64_t>(numbers), {});
    double real = 0;
    std::from_chars(text.data(), text.data() + text.size(), real);
    handles::AttributeValue& value = call.attributes[name];
    if (type == 'b') value = integers.at(0) != 0;
    if (type == 'i') value = integers.at(0);
    if (type == 'f') value = real;
    if (type == 's') value = text;
    if (type == 'l') value = integers;
  }
  return call;
}

DenseTensor* Dense(const paddle::Tensor& tensor) {
  PD_CHECK(tensor.is_dense_tensor(), "Oarlock's ops take only dense tensors");
  return static_cast<DenseTensor*>(tensor.impl().get());
}

Call CallOf(const paddle::CustomOpKernelContext& context, size_t inputs) {
  Call call = CallOf(context.Attrs());
  for (size_t i = 0; i < inputs; ++i) call.inputs.push_back(Dense(context.InputAt(i)));
  return call;
}

// Paddle ends the process on any exception but its own.
template <auto function, class... Arguments>
std::invoke_result_t<decltype(function), Arguments...> Guarded(Arguments... arguments) try {
  return function(arguments...);
} catch (const std::exception& error) {
  PADDLE_THROW(common::errors::InvalidArgument("%s", error.what()));
}

// Paddle keeps pointers to the outputs that it has made, so the memory is moved into those.
DenseTensor* Allocate(paddle::CustomOpKernelContext& context, size_t output, const Shape& shape) {
  const paddle::Tensor made = paddle::empty(shape, context.InputAt(0).dtype(), paddle::CPUPlace());
  paddle::Tensor& result = *context.MutableOutputAt(output);
  if (result.impl() == nullptr) result.set_impl(std::make_shared<DenseTensor>());
  return &(*Dense(result) = *Dense(made));
}

void Forward(paddle::CustomOpKernelContext* context) {
  const Call call = CallOf(*context, context->InputRange().size());
  std::vector<Shape> shapes;
  for (const DenseTensor* input : call.inputs) shapes.push_back(common::vectorize(input->dims()));
  std::vector<DenseTensor*> outputs;
  for (const Shape& shape : Infer(call, shapes, context->OutputRange().size()))
    outputs.push_back(Allocate(*context, outputs.size(), shape));
  Run(call, outputs);
}

void Backward(paddle::CustomOpKernelContext* context) {
  const size_t inputs = context->InputRange().size() - 1;
  const Call call = CallOf(*context, inputs);
  for (size_t i = 0; i < inputs; ++i)
    Differentiate(call, *Dense(context->InputAt(inputs)), i,
                  Allocate(*context, i, context->InputAt(i).shape()));
}

// Oarlock infers only from known dims. So the open ones get two sizes in turn, and a dim of a
// result is open if it follows them.
template <size_t outputs>
std::vector<Shape> InferShapes(const std::vector<Shape>& shapes,
                               const std::vector<std::vector<Shape>>&, const Given& given) {
  const auto with_open_dims = [&](int64_t size) {
    std::vector<Shape> known = shapes;
    for (Shape& shape : known) std::ranges::replace(shape, -1, size);
    return Infer(CallOf(given), known, outputs);
  };
  try {
    std::vector<Shape> results = with_open_dims(64);
    const std::vector<Shape> others = with_open_dims(512);
    for (size_t i = 0; i < outputs; ++i) {
      for (size_t axis = 0; axis < results[i].size(); ++axis) {
        if (results[i][axis] != others[i][axis]) results[i][axis] = -1;
      }
    }
    return results;
  } catch (const handles::Failure&) {
    // An open dim may have to match a known one. The run reports any real error.
    if (std::ranges::none_of(shapes,
                             [](const Shape& shape) { return std::ranges::count(shape, -1) > 0; }))
      throw;
    std::vector<Shape> results(outputs, Shape{-1});
    results[0].assign(std::ranges::max(shapes, {}, &Shape::size).size(), -1);
    return results;
  }
}

template <size_t outputs>
std::vector<paddle::DataType> InferDTypes(const std::vector<paddle::DataType>& dtypes,
                                          const std::vector<std::vector<paddle::DataType>>&,
                                          const Given&) {
  return std::vector(outputs, dtypes.at(0));
}

template <size_t outputs>
bool Define(size_t inputs) {
  using Names = std::vector<std::string>;
  const auto numbered = [](const std::string& stem, size_t count, bool gradients = false) {
    Names names;
    for (size_t i = 0; i < count; ++i)
      names.push_back(gradients ? paddle::Grad(stem + std::to_string(i))
                                : stem + std::to_string(i));
    return names;
  };
  const auto builder = [&](size_t derivative) {
    return paddle::OpMetaInfoBuilder(
               "oarlock_" + std::to_string(inputs) + "_" + std::to_string(outputs), derivative)
        .Attrs({"op: std::string", "attributes: std::string"});
  };
  builder(0)
      .Inputs(numbered("X", inputs))
      .Outputs(numbered("Y", outputs))
      .SetKernelFn(Guarded<Forward>)
      .SetInferShapeFn(Guarded<InferShapes<outputs>>)
      .SetInferDtypeFn(InferDTypes<outputs>);
  Names read = numbered("X", inputs);
  read.push_back(paddle::Grad("Y0"));
  builder(1)
      .Inputs(std::move(read))
      .Outputs(numbered("X", inputs, /*gradients=*/true))
      .SetKernelFn(Guarded<Backward>);
  return true;
}

const bool kDefined = Define<1>(1) && Define<1>(2) && Define<1>(3) && Define<1>(5) && Define<3>(3);

}  // namespace
}  // namespace oarlock::paddle_host
