// Restates the calls of Paddle's kernels as calls of Oarlock's ops. The signatures are those in
// Paddle's phi/kernels. The outputs have their dims already, so Oarlock refuses any call whose
// result it would give another shape.

#include <paddle/phi/common/int_array.h>

#include <cmath>

#include "oarlock/tools/hosts/paddle/bridge.h"
#include "oarlock/tools/hosts/paddle/replacement.h"

namespace oarlock::paddle_host {
namespace {

using Device = const phi::CPUContext&;
using In = const DenseTensor&;
using Optional = const paddle::optional<DenseTensor>&;
using Out = DenseTensor*;
using Ints = const std::vector<int>&;
using Longs = const Shape&;
using Sizes = const phi::IntArray&;
using Text = const std::string&;

void DeclineUnless(bool holds) {
  if (!holds) throw std::runtime_error("declined");
}

Out Allocated(Device device, Out tensor) {
  if (tensor == nullptr) return nullptr;
  DeclineUnless(tensor->numel() > 0);
  device.Alloc<float>(tensor);
  return tensor;
}

void Write(Device device, const Call& call, Out y) { Run(call, {Allocated(device, y)}); }

// There is an entry for each of the first inputs, which is null if its gradient is not wanted.
void WriteGradients(Device device, const Call& call, In dy, const std::vector<Out>& gradients) {
  // One gradient could overwrite what the next reads.
  for (Out gradient : gradients)
    DeclineUnless(gradient == nullptr || gradients.size() == 1 ||
                  !gradient->IsSharedBufferWith(dy));
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i] != nullptr) Differentiate(call, dy, i, Allocated(device, gradients[i]));
  }
}

std::string FormatOf(Text format) { return format.ends_with('C') ? "NHWC" : "NCHW"; }

Shape Widened(const auto& values) { return {values.begin(), values.end()}; }

// Paddle has one pad for each axis, or the start and the end of one axis after another.
Attributes WindowOf(const auto& strides, const auto& paddings, Text algorithm, Text format) {
  const size_t sides = paddings.size() == 2 * strides.size() ? 2 : 1;
  Shape pads;
  for (size_t side = 0; side < sides; ++side) {
    for (size_t i = side; i < paddings.size(); i += sides) pads.push_back(paddings[i]);
  }
  return {{"strides", Widened(strides)},
          {"pads", pads},
          {"auto_pad", algorithm},
          {"data_format", FormatOf(format)}};
}

Call ConvOf(In x, In w, Ints strides, Ints pads, Text algorithm, Ints dilations, int groups,
            Text format) {
  Call call{"conv", WindowOf(strides, pads, algorithm, format), {&x, &w}};
  call.attributes.insert({{"dilations", Widened(dilations)}, {"groups", int64_t{groups}}});
  return call;
}

void Conv(Device device, In x, In w, Ints strides, Ints pads, Text algorithm, Ints dilations,
          int groups, Text format, Out y) {
  Write(device, ConvOf(x, w, strides, pads, algorithm, dilations, groups, format), y);
}

void ConvGrad(Device device, In x, In w, In dy, Ints strides, Ints pads, Text algorithm,
              Ints dilations, int groups, Text format, Out dx, Out dw) {
  WriteGradients(device, ConvOf(x, w, strides, pads, algorithm, dilations, groups, format), dy,
                 {dx, dw});
}

// The depthwise and the 3-D convolution take their groups before their dilations.
void GroupsFirst(Device device, In x, In w, Ints strides, Ints pads, Text algorithm, int groups,
                 Ints dilations, Text format, Out y) {
  Conv(device, x, w, strides, pads, algorithm, dilations, groups, format, y);
}

void GroupsFirstGrad(Device device, In x, In w, In dy, Ints strides, Ints pads, Text algorithm,
                     int groups, Ints dilations, Text format, Out dx, Out dw) {
  ConvGrad(device, x, w, dy, strides, pads, algorithm, dilations, groups, format, dx, dw);
}

Call Transposed(Call call, Ints output_padding) {
  call.op = "conv_transpose";
  call.attributes["output_padding"] = Widened(output_padding);
  return call;
}

void ConvTranspose(Device device, In x, In w, Ints strides, Ints pads, Ints output_padding, Sizes,
                   Text algorithm, int groups, Ints dilations, Text format, Out y) {
  Write(
      device,
      Transposed(ConvOf(x, w, strides, pads, algorithm, dilations, groups, format), output_padding),
      y);
}

void ConvTransposeGrad(Device device, In x, In w, In dy, Ints strides, Ints pads,
                       Ints output_padding, Sizes, Text algorithm, int groups, Ints dilations,
                       Text format, Out dx, Out dw) {
  WriteGradients(
      device,
      Transposed(ConvOf(x, w, strides, pads, algorithm, dilations, groups, format), output_padding),
      dy, {dx, dw});
}

Call PoolOf(In x, Sizes kernel, Longs strides, Longs pads, bool ceil_mode, bool exclusive,
            Text format, Text type, bool global, bool adaptive, Text algorithm) {
  const Attributes order = {{"data_format", FormatOf(format)}};
  if (global || (adaptive && kernel.GetData() == Shape{1, 1})) {
    DeclineUnless(type == "avg");  // Paddle gives the gradient of a tie to the first element.
    return {"global_avg_pool", order, {&x}};
  }
  DeclineUnless(!adaptive && (type == "max" || type == "avg"));
  // Paddle has values of its own for a window that is all padding, and its inclusive average takes
  // the end of an axis to be padded as its start is.
  const size_t sides = pads.size() == 2 * kernel.size() ? 2 : 1;
  for (size_t i = 0; i < pads.size(); ++i) {
    DeclineUnless(pads[i] < kernel.GetData().at(i / sides));
    DeclineUnless(type == "max" || exclusive ||
                  (algorithm != "SAME" && pads[i] == pads[i - i % sides]));
  }
  Call call{type + "_pool", WindowOf(strides, pads, algorithm, format), {&x}};
  call.attributes.insert({{"kernel", kernel.GetData()}, {"ceil_mode", ceil_mode}});
  if (type == "avg") call.attributes["count_include_pad"] = !exclusive;
  return call;
}

void Pool(Device device, In x, Sizes kernel, Longs strides, Longs pads, bool ceil_mode,
          bool exclusive, Text format, Text type, bool global, bool adaptive, Text algorithm,
          Out y) {
  Write(device,
        PoolOf(x, kernel, strides, pads, ceil_mode, exclusive, format, type, global, adaptive,
               algorithm),
        y);
}

void PoolGrad(Device device, In x, In, In dy, Sizes kernel, Longs strides, Longs pads,
              bool ceil_mode, bool exclusive, Text format, Text type, bool global, bool adaptive,
              Text algorithm, Out dx) {
  WriteGradients(device,
                 PoolOf(x, kernel, strides, pads, ceil_mode, exclusive, format, type, global,
                        adaptive, algorithm),
                 dy, {dx});
}

// For the gradient, Paddle saves the batch's mean, and the inverse of its standard deviation.
void BatchNorm(Device device, In x, In mean, In variance, Optional scale, Optional bias,
               bool is_test, float momentum, float epsilon, Text format, bool use_global_stats,
               bool trainable_statistics, Out y, Out new_mean, Out new_variance, Out saved_mean,
               Out saved_inverse, Out reserve) {
  DeclineUnless(scale && bias && x.numel() > mean.numel());
  for (Out statistic : {new_mean, new_variance, saved_mean, saved_inverse}) {
    DeclineUnless(statistic != nullptr);
    device.Alloc<float>(&statistic->Resize(mean.dims()));
  }
  if (reserve != nullptr) device.Alloc<float>(&reserve->Resize({0}));
  Call call{"batch_norm",
            {{"epsilon", double{epsilon}}, {"data_format", FormatOf(format)}},
            {&x, &*scale, &*bias, &mean, &variance}};
  float* const batch_mean = saved_mean->data<float>();
  float* const batch_variance = saved_inverse->data<float>();
  if (use_global_stats || (is_test && !trainable_statistics)) {
    for (float* unused : {batch_mean, batch_variance}) std::fill_n(unused, mean.numel(), 0.F);
    return Write(device, call, y);
  }
  call.op = "batch_norm_training";
  call.inputs.resize(3);
  Run(call, {Allocated(device, y), saved_mean, saved_inverse});
  for (int64_t c = 0; c < mean.numel(); ++c) {
    new_mean->data<float>()[c] = std::lerp(batch_mean[c], mean.data<float>()[c], momentum);
    new_variance->data<float>()[c] =
        std::lerp(batch_variance[c], variance.data<float>()[c], momentum);
    batch_variance[c] = 1 / std::sqrt(batch_variance[c] + epsilon);
  }
}

void BatchNormGrad(Device device, In x, Optional scale, Optional, Optional, Optional, In mean,
                   In inverse, Optional, In dy, float, float, Text format, bool is_test,
                   bool use_global_stats, bool, Out dx, Out dscale, Out dbias) {
  DeclineUnless(scale && !is_test && !use_global_stats && x.numel() > mean.numel());
  DenseTensor variance;  // It includes the epsilon.
  Allocated(device, &variance.Resize(inverse.dims()));
  std::transform(inverse.data<float>(), inverse.data<float>() + inverse.numel(),
                 variance.data<float>(), [](float v) { return 1 / (v * v); });
  Run({"batch_norm_training_grad",
       {{"epsilon", 0.0}, {"data_format", FormatOf(format)}},
       {&x, &dy, &*scale, &mean, &variance}},
      {Allocated(device, dx), Allocated(device, dscale), Allocated(device, dbias)});
}

template <Name op>
void Unary(Device device, In x, Out y) {
  Write(device, {op.text, {}, {&x}}, y);
}

template <Name op>
void Binary(Device device, In x, In y, Out z) {
  Write(device, {op.text, {}, {&x, &y}}, z);
}

void Gelu(Device device, In x, bool approximate, Out y) {
  Write(device, {"gelu", {{"approximate", approximate}}, {&x}}, y);
}

void GeluGrad(Device device, In x, In dy, bool approximate, Out dx) {
  Write(device, {"gelu_grad", {{"approximate", approximate}}, {&x, &dy}}, dx);
}

void Prelu(Device device, In x, In slope, Text format, Text mode, Out y) {
  Write(device, {"prelu", {{"mode", mode}, {"data_format", FormatOf(format)}}, {&x, &slope}}, y);
}

// Paddle raises each logit to at least 64 below the largest, so the logarithm of a result is
// finite.
void Softmax(Device device, In x, int axis, Out y) {
  const int rank = x.dims().size();
  DeclineUnless(rank > 0 && axis >= -rank && axis < rank);
  phi::DDim dims = x.dims();
  dims[(axis + rank) % rank] = 1;
  DenseTensor floor;
  floor.Resize(dims);
  Write(device, {"softmax", {{"axis", int64_t{axis}}}, {&x}}, y);
  Write(device, {"reduce_max", {{"axes", Shape{axis}}, {"keep_dims", true}}, {y}}, &floor);
  Write(device, {"scale", {{"scale", std::exp(-64.0)}}, {&floor}}, &floor);
  Write(device, {"max", {}, {y, &floor}}, y);
}

void SoftmaxGrad(Device device, In y, In dy, int axis, Out dx) {
  Write(device, {"softmax_grad", {{"axis", int64_t{axis}}}, {&y, &dy}}, dx);
}

Call MatmulOf(In x, In y, bool transpose_x, bool transpose_y) {
  DeclineUnless(x.dims().size() > 1 && y.dims().size() > 1);
  return {"matmul", {{"transpose_x", transpose_x}, {"transpose_y", transpose_y}}, {&x, &y}};
}

void Matmul(Device device, In x, In y, bool transpose_x, bool transpose_y, Out z) {
  Write(device, MatmulOf(x, y, transpose_x, transpose_y), z);
}

void MatmulGrad(Device device, In x, In y, In dz, bool transpose_x, bool transpose_y, Out dx,
                Out dy) {
  WriteGradients(device, MatmulOf(x, y, transpose_x, transpose_y), dz, {dx, dy});
}

}  // namespace

const std::vector<Replacement*>& Replacements() {
  static const std::vector<Replacement*> all = {
      Replace<"add", Binary<"add">>::Get(),
      Replace<"batch_norm", BatchNorm>::Get(),
      Replace<"batch_norm_grad", BatchNormGrad>::Get(),
      Replace<"conv2d", Conv>::Get(),
      Replace<"conv2d_grad", ConvGrad>::Get(),
      Replace<"conv2d_transpose", ConvTranspose>::Get(),
      Replace<"conv2d_transpose_grad", ConvTransposeGrad>::Get(),
      Replace<"conv3d", GroupsFirst>::Get(),
      Replace<"conv3d_grad", GroupsFirstGrad>::Get(),
      Replace<"depthwise_conv2d", GroupsFirst>::Get(),
      Replace<"depthwise_conv2d_grad", GroupsFirstGrad>::Get(),
      Replace<"divide", Binary<"div">>::Get(),
      Replace<"gelu", Gelu>::Get(),
      Replace<"gelu_grad", GeluGrad>::Get(),
      Replace<"hardswish", Unary<"hard_swish">>::Get(),
      Replace<"matmul", Matmul>::Get(),
      Replace<"matmul_grad", MatmulGrad>::Get(),
      Replace<"multiply", Binary<"mul">>::Get(),
      Replace<"pool2d", Pool>::Get(),
      Replace<"pool2d_grad", PoolGrad>::Get(),
      Replace<"prelu", Prelu>::Get(),
      Replace<"relu", Unary<"relu">>::Get(),
      Replace<"relu_grad", Binary<"relu_grad">>::Get(),
      Replace<"relu6", Unary<"relu6">>::Get(),
      Replace<"sigmoid", Unary<"sigmoid">>::Get(),
      Replace<"sigmoid_grad", Binary<"sigmoid_grad">>::Get(),
      Replace<"silu", Unary<"swish">>::Get(),
      Replace<"softmax", Softmax>::Get(),
      Replace<"softmax_grad", SoftmaxGrad>::Get(),
      Replace<"subtract", Binary<"sub">>::Get(),
      Replace<"swish", Unary<"swish">>::Get(),
      Replace<"tanh", Unary<"tanh">>::Get(),
      Replace<"tanh_grad", Binary<"tanh_grad">>::Get(),
  };
  return all;
}

}  // namespace oarlock::paddle_host
