// Benchmarks single ops in NCHW and NHWC, on tensors of about 8 x 64 x 56 x 56. Each counter is a
// lead: the median, over short turns, of another time divided by Oarlock's. The others are:
//   memcpy: that of copying the result's bytes on the same threads
//   off:    Oarlock's own with oneDNN off, which leaves the tuned and the native kernels
//   raw:    that of the oneDNN primitive, called directly on the problem as it stands

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

#include "oarlock/framework/graph/backward.h"
#include "oarlock/framework/ops/ops.h"
#include "oarlock/framework/runtime/eager.h"
#include "oarlock/kernels/builtins.h"
#include "oarlock/kernels/onednn/desc.h"
#include "oarlock/platform/onednn.h"
#include "oarlock/platform/parallel.h"
#include "oarlock/tools/cli/timing.h"

namespace oarlock {
namespace {

using internal::StrCat;
using Work = std::function<void()>;
using Arguments = std::unordered_map<int, dnnl::memory>;
// Creates oneDNN's primitive for these inputs and this result, and returns a call of it.
using Raw = std::function<Work(const std::vector<Tensor>&, const Tensor&)>;

constexpr int kTurns = 9;
const Dims kFull = {8, 64, 56, 56};

struct Case {
  std::string name;
  Op op;
  std::vector<Dims> inputs;
  Raw raw;
  bool weights = false;  // If this is set, the inputs after the first are constant.
};

Tensor Filled(const Dims& dims, bool nhwc) {
  Tensor tensor =
      Tensor::Empty(DType::kF32, dims, nhwc ? Layout::ChannelsLast(dims) : Layout::RowMajor(dims));
  std::minstd_rand random(1);
  std::uniform_real_distribution<float> values(0.1, 2);
  std::generate_n(tensor.mutable_raw<float>(), tensor.size(), [&] { return values(random); });
  return tensor;
}

dnnl::memory Memory(const Tensor& tensor) {
  return {onednn::Desc(tensor.desc()), onednn::Engine(), internal::TensorAccess::Data(tensor)};
}

template <class Primitive, class... Parts>
Work Execute(const Arguments& arguments, const Parts&... parts) {
  const Primitive primitive(typename Primitive::primitive_desc(onednn::Engine(), parts...));
  return [=] { primitive.execute(onednn::Stream(), arguments); };
}

void Measure(benchmark::State& state, const Case& c, bool nhwc) {
  std::vector<Tensor> in;
  in.reserve(c.inputs.size());
  for (const Dims& dims : c.inputs)
    in.push_back(c.weights && !in.empty() ? Filled(dims, false).AsConstant() : Filled(dims, nhwc));
  const Eager on(DefaultRegistry());
  const Eager off(DefaultRegistry(), {.use_onednn = false});
  // Each of the two writes its result in the layout that it would choose.
  Tensor y = on.CallMany(c.op, in)[0];
  Tensor y_off = off.CallMany(c.op, in)[0];
  if (y_off.layout() == y.layout()) y_off = y;
  const auto call = [&](const Eager& eager, Tensor& result) {
    eager.CallManyInto(result, c.op, in);
  };
  const Tensor source = Filled(y.dims(), false);
  std::map<std::string, Work> others;
  others["off"] = [&] { call(off, y_off); };
  others["memcpy"] = [&] {
    ParallelFor(y.size(), 1, [&](int64_t begin, int64_t end) {
      std::memcpy(y.mutable_raw<float>() + begin, source.raw<float>() + begin,
                  (end - begin) * sizeof(float));
    });
  };

  const auto turn = [](const Work& work) {
    const std::vector<double> times = cli::Repeat(0.003, 2, work);
    return times[(times.size() - 1) / 2];
  };
  std::map<std::string, std::vector<double>> ratios;
  for ([[maybe_unused]] auto iteration : state) {
    const double ours = turn([&] { call(on, y); });
    state.SetIterationTime(ours);
    for (const auto& [name, work] : others) ratios[name].push_back(turn(work) / ours);
  }
  // The raw primitive is timed last. It may be oneDNN's slow reference code, and the turns that
  // follow such code are slow too.
  if (c.raw) {
    const Work raw = c.raw(in, y);
    for (int i = 0; i < kTurns; ++i)
      ratios["raw"].push_back(turn(raw) / turn([&] { call(on, y); }));
  }
  for (auto& [name, values] : ratios) {
    std::ranges::sort(values);
    state.counters[name] = values[values.size() / 2];
  }
  const StepInfo step = on.Explain(c.op, in).back();
  state.SetLabel(StrCat(step.backend, "/", step.kernel));
}

void AddBroadcasts(std::vector<Case>& cases) {
  const Raw raw = [](const std::vector<Tensor>& in, const Tensor& y) {
    return Execute<dnnl::binary>({{DNNL_ARG_SRC_0, Memory(in[0])},
                                  {DNNL_ARG_SRC_1, Memory(in[1])},
                                  {DNNL_ARG_DST, Memory(y)}},
                                 dnnl::algorithm::binary_sub, onednn::Desc(in[0].desc()),
                                 onednn::Desc(in[1].desc()), onednn::Desc(y.desc()));
  };
  const auto kept = [](int axes) {
    Dims dims = kFull;
    for (int axis = 0; axis < 4; ++axis) dims[axis] = (axes >> axis & 1) != 0 ? dims[axis] : 1;
    return dims;
  };
  for (int axes = 0; axes < 16; ++axes) {
    std::vector<std::vector<Dims>> pairs = {{kFull, kept(axes)}};
    if (axes < 15) pairs.push_back({kept(axes), kFull});
    if (axes > 0 && axes < 15) pairs.push_back({kept(axes), kept(~axes)});
    for (const std::vector<Dims>& pair : pairs)
      cases.push_back({StrCat("broadcast/", pair[0], "-", pair[1]), Sub{}, pair, raw});
  }
}

void AddSoftmaxes(std::vector<Case>& cases) {
  for (int axis = 0; axis < 4; ++axis) {
    const Raw raw = [axis](const std::vector<Tensor>& in, const Tensor& y) {
      return Execute<dnnl::softmax_forward>(
          {{DNNL_ARG_SRC, Memory(in[0])}, {DNNL_ARG_DST, Memory(y)}},
          dnnl::prop_kind::forward_inference, dnnl::algorithm::softmax_accurate,
          onednn::Desc(in[0].desc()), onednn::Desc(y.desc()), axis);
    };
    for (const int64_t length : {2, 3, 4, 9, 17, 64, 100, 1000, 4096}) {
      // The other axes are resized one after another, to keep about the same number of elements.
      Dims dims = kFull;
      dims[axis] = length;
      for (int other = 0; other < 4; ++other) {
        if (other != axis)
          dims[other] = std::max<int64_t>(1, dims[other] * NumElements(kFull) / NumElements(dims));
      }
      cases.push_back({StrCat("softmax/", dims, "@", axis), Softmax{axis}, {dims}, raw});
      cases.push_back({StrCat("softmax_grad/", dims, "@", axis), SoftmaxGrad{axis}, {dims, dims}});
    }
  }
}

void AddActivations(std::vector<Case>& cases) {
  using enum dnnl::algorithm;
  const std::map<std::string_view, dnnl::algorithm> plain = {
      {Relu::kName, eltwise_relu}, {Sigmoid::kName, eltwise_logistic}, {Tanh::kName, eltwise_tanh},
      {Exp::kName, eltwise_exp},   {Gelu::kName, eltwise_gelu_erf},    {Mish::kName, eltwise_mish}};
  internal::ActivationOps::ForEach([&]<class T>() {
    // oneDNN has no primitive for the kinds from kErf on.
    if (T{}.Function().kind >= internal::UnaryKind::kErf) return;
    Case& c = cases.emplace_back(StrCat("activation/", T::kName), T{}, std::vector{kFull});
    if (!plain.contains(T::kName)) return;
    c.raw = [algorithm = plain.at(T::kName)](const std::vector<Tensor>& in, const Tensor& y) {
      return Execute<dnnl::eltwise_forward>(
          {{DNNL_ARG_SRC, Memory(in[0])}, {DNNL_ARG_DST, Memory(y)}},
          dnnl::prop_kind::forward_inference, algorithm, onednn::Desc(in[0].desc()),
          onednn::Desc(y.desc()), 0.F, 0.F);
    };
  });
}

// oneDNN chooses every format here, and its time does not include the reorders to those formats.
Raw RawConv(int64_t groups, int64_t stride, int64_t pad) {
  return [=](const std::vector<Tensor>& in, const Tensor& y) {
    const auto any = [](const Dims& dims) { return onednn::AnyDesc(DType::kF32, dims); };
    const Dims& w = in[1].dims();
    const dnnl::convolution_forward::primitive_desc pd(
        onednn::Engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        any(in[0].dims()), any(groups == 1 ? w : Dims{groups, w[0] / groups, w[1], w[2], w[3]}),
        any(y.dims()), {stride, stride}, {pad, pad}, {pad, pad});
    Arguments arguments;
    for (const int id : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}) {
      const dnnl::memory memory(pd.query_md(dnnl::query::exec_arg_md, id), onednn::Engine());
      std::memset(memory.get_data_handle(), 0, memory.get_desc().get_size());
      arguments[id] = memory;
    }
    return [arguments, primitive = dnnl::convolution_forward(pd)] {
      primitive.execute(onednn::Stream(), arguments);
    };
  };
}

void AddLayers(std::vector<Case>& cases) {
  const auto conv = [&](const char* name, int64_t taps, int64_t groups, int64_t stride) {
    cases.push_back(
        {StrCat("layer/", name),
         Conv{.strides = {stride, stride}, .pads = {taps / 2, taps / 2}, .groups = groups},
         {kFull, {64, 64 / groups, taps, taps}},
         RawConv(groups, stride, taps / 2),
         true});
  };
  conv("conv_1x1", 1, 1, 1);
  conv("conv_3x3", 3, 1, 1);
  conv("conv_3x3_stride_2", 3, 1, 2);
  conv("conv_3x3_16_groups", 3, 16, 1);
  conv("conv_depthwise", 3, 64, 1);
  cases.insert(
      cases.end(),
      {{"layer/conv_transpose",
        ConvTranspose{.strides = {2, 2}, .pads = {1, 1}},
        {kFull, {64, 16, 4, 4}},
        {},
        true},
       {"layer/matmul", Matmul{}, {kFull, kFull}},
       {"layer/prelu", Prelu{}, {kFull, {1, 64, 1, 1}}},
       {"layer/max_pool", MaxPool{.kernel = {3, 3}, .strides = {2, 2}, .pads = {1, 1}}, {kFull}},
       {"layer/avg_pool", AvgPool{.kernel = {2, 2}, .strides = {2, 2}}, {kFull}},
       {"layer/global_avg_pool", GlobalAvgPool{}, {kFull}},
       {"layer/global_max_pool", GlobalMaxPool{}, {kFull}},
       {"layer/layer_norm", LayerNorm{}, {kFull}},
       {"layer/concat", Concat{.axis = 1}, {kFull, kFull}}});
  for (int axis = 0; axis < 4; ++axis)
    cases.push_back({StrCat("layer/reduce_sum@", axis), ReduceSum{.axes = {axis}}, {kFull}});
}

// Adds a case for the gradient of each activation and layer, with respect to each input.
void AddGradients(std::vector<Case>& cases) {
  const Eager eager(DefaultRegistry());
  for (const Case& c : std::vector(cases)) {
    if (!c.name.starts_with("layer/") && !c.name.starts_with("activation/")) continue;
    std::vector<Tensor> in(c.inputs.size());
    std::ranges::transform(c.inputs, in.begin(),
                           [](const Dims& dims) { return Filled(dims, false); });
    std::vector<Dims> inputs = c.inputs;
    inputs.push_back(eager.CallMany(c.op, in)[0].dims());
    for (int64_t of = 0; of < std::ssize(in); ++of)
      cases.push_back({StrCat("gradient/", c.name, "/", of), Gradients{c.op, {of}}, inputs});
  }
}

}  // namespace
}  // namespace oarlock

int main(int argc, char** argv) {
  using namespace oarlock;
  std::vector<Case> cases;
  for (const auto add : {AddBroadcasts, AddSoftmaxes, AddActivations, AddLayers, AddGradients})
    add(cases);
  for (const Case& c : cases) {
    for (const bool nhwc : {false, true}) {
      benchmark::RegisterBenchmark(c.name + (nhwc ? "/nhwc" : "/nchw"), Measure, c, nhwc)
          ->Iterations(kTurns)
          ->UseManualTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}
