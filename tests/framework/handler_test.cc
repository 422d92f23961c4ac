// Tests the public handler interface as a host uses it, and its errors.

#include "oarlock/kernels/onednn/handler.h"

#include <gtest/gtest.h>

#include <cmath>

#include "oarlock/tests/support/references.h"

namespace oarlock::onednn {
namespace {

using namespace test;

// The first input gives the type of the result, unless `dtype` says otherwise.
struct Custom {
  static constexpr std::string_view kName = "my.custom";
  static constexpr Arity kArity = {1, 3};
  DType dtype = DType::kF32;
  void Attributes(AttributeVisitor& v) { v("dtype", dtype); }
  TensorType Infer(const Inputs& in) const { return {dtype, in[0].dims}; }
};

Tensor RunHandler(const PrepareFunction& prepare, const std::vector<Tensor>& inputs,
                  Custom op = {}) {
  auto registry = std::make_shared<Registry>(BuiltinRegistry());
  registry->AddOps<Custom>();
  registry->AddKernel({"my.custom", "onednn", "handler", {DType::kF32}, prepare});
  return Eager(registry).CallMany(op, inputs)[0];
}

::testing::AssertionResult IsRefused(const PrepareFunction& prepare,
                                     const std::vector<Tensor>& inputs, const std::string& text) {
  return Throws([&] { RunHandler(prepare, inputs); }, text, ErrorCode::kInternal);
}

TEST(Handlers, ALayoutMustFitItsDescriptorEitherWay) {
  const Dims dims = {1, 2, 3, 4};
  const auto softmax = [&](const Layout& described, const Layout& bound) {
    return [=](PrepareContext& p) {
      using Base = Handler<dnnl::softmax_forward>;
      const auto md = Desc({{DType::kF32, dims}, described});
      return Base::Bind(
          p, Base::Describe(Base::kInference, dnnl::algorithm::softmax_accurate, md, md, 1),
          {In(0, DNNL_ARG_SRC, bound), Out(0, DNNL_ARG_DST, bound)});
    };
  };
  const Array x = Random(dims, 1);
  const Layout plain = Layout::RowMajor(dims);
  const Layout last = Layout::ChannelsLast(dims);
  EXPECT_TRUE(Holds(RunHandler(softmax(last, last), {F32(x)}), NaiveSoftmax(x, 1, false)));
  EXPECT_TRUE(IsRefused(softmax(plain, last), {F32(x)},
                        "f32[1,2,3,4] channels_last, to DNNL_ARG_SRC, which the primitive "
                        "describes as f32[1,2,3,4] row_major"));
  EXPECT_TRUE(IsRefused(softmax(last, plain), {F32(x)},
                        "f32[1,2,3,4] row_major, to DNNL_ARG_SRC, which the primitive describes as "
                        "f32[1,2,3,4] channels_last"));
}

TEST(Handlers, TakeScalesAndZeroPoints) {
  const auto quantize = [](PrepareContext& p) {
    using Base = Handler<dnnl::reorder>;
    dnnl::primitive_attr attributes;
    attributes.set_scales_mask(DNNL_ARG_DST, 1);
    attributes.set_zero_points_mask(DNNL_ARG_DST, 0);
    const Layout flat({1});
    std::vector<Argument> arguments = {
        In(0, DNNL_ARG_FROM, flat), Out(0, DNNL_ARG_TO, flat),
        Owned(DNNL_ARG_ATTR_ZERO_POINTS | DNNL_ARG_DST, Tensor::FromVector<int32_t>({1}, {10}))};
    arguments.push_back(In(1, DNNL_ARG_ATTR_SCALES | DNNL_ARG_DST, flat));
    return Base::Bind(p,
                      Base::DescribeAnyCode(attributes, PlainDesc(DType::kF32, {3}), Engine(),
                                            PlainDesc(DType::kU8, {3})),
                      arguments);
  };
  const std::vector<Tensor> inputs = {F32({{3}, {8, 8, -2}}), F32({{3}, {2, 4, 0.5}})};
  EXPECT_TRUE(Holds(RunHandler(quantize, inputs, {DType::kU8}), {{3}, {14, 12, 6}}));
}

TEST(Handlers, AMissingArgumentIsNamed) {
  const auto forgets_the_shift = [](PrepareContext& p) {
    using Base = Handler<dnnl::layer_normalization_forward>;
    const auto md = PlainDesc(DType::kF32, {2, 8});
    const auto pd = Base::DescribeAnyCode(
        {}, Base::kInference, md, md, 1e-5F,
        dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift);
    const Layout rows = Layout::RowMajor({2, 8});
    return Base::Bind(p, pd,
                      {In(0, DNNL_ARG_SRC, rows), In(1, DNNL_ARG_SCALE, Layout({1})),
                       Out(0, DNNL_ARG_DST, rows)});
  };
  EXPECT_TRUE(IsRefused(forgets_the_shift, {F32(Random({2, 8}, 1)), F32(Random({8}, 2))},
                        "DNNL_ARG_SHIFT"));
}

TEST(Handlers, ChainPrimitivesThroughATemporaryAndAddToAnInput) {
  // This computes abs(x) * y + z.
  const auto chain = [](int64_t middle) {
    return [=](PrepareContext& p) {
      using Eltwise = Handler<dnnl::eltwise_forward>;
      const auto md = PlainDesc(DType::kF32, {3});
      const auto other = PlainDesc(DType::kF32, {middle});
      dnnl::post_ops sum;
      sum.append_sum();
      dnnl::primitive_attr attributes;
      attributes.set_post_ops(sum);
      const Layout flat({1});
      return Accumulating(
          BindChain(
              p, {{Eltwise::Describe(Eltwise::kInference, dnnl::algorithm::eltwise_abs, md, md),
                   {In(0, DNNL_ARG_SRC, flat), Temporary(0, DNNL_ARG_DST)}},
                  {Handler<dnnl::binary>::DescribeWith(attributes, dnnl::algorithm::binary_mul, md,
                                                       other, md),
                   {In(1, DNNL_ARG_SRC_0, flat), Temporary(0, DNNL_ARG_SRC_1),
                    Out(0, DNNL_ARG_DST, flat)}}}),
          2);
    };
  };
  const std::vector<Tensor> inputs = {F32({{3}, {-1, 2, -3}}), F32({{3}, {4, 5, 6}}),
                                      F32({{3}, {100, 200, 300}})};
  EXPECT_TRUE(Holds(RunHandler(chain(3), inputs), {{3}, {104, 210, 318}}));
  EXPECT_TRUE(IsRefused(chain(1), inputs,
                        "temporary 0 from DNNL_ARG_DST, which is f32[3] row_major, to "
                        "DNNL_ARG_SRC_1, which is f32[1]"));
}

// Returns the built-in registry, as if every CPU had bf16. Where one lacks it, oneDNN declines.
std::shared_ptr<const Registry> ClaimingBf16() {
  const Registry builtin = BuiltinRegistry();
  auto registry = std::make_shared<Registry>();
  for (Backend backend : builtin.backends()) {
    backend.has_dtype = nullptr;
    registry->AddBackend(backend);
  }
  for (const std::string& op : builtin.OpNames()) {
    registry->AddOp(builtin.MakeOp(op));
    for (const Kernel& kernel : builtin.Kernels(op)) registry->AddKernel(kernel);
  }
  return registry;
}

TEST(Bf16, ReachesOnednnWithoutCastsWhereTheCpuHasIt) {
  const auto rounded = [](const Dims& dims, uint32_t seed) {
    return Array::Of(Typed(DType::kBF16, Random(dims, seed)));
  };
  const Array x = rounded({1, 16, 5, 5}, 1);
  const Array w = rounded({16, 16, 3, 3}, 2);
  Net net;
  net.Out(net(Relu{},
              {net(Conv{}, {net.In(Typed(DType::kBF16, x)), net.Const(Typed(DType::kBF16, w))})}));
  const Array expected =
      Elementwise([](double y) { return std::max(y, 0.0); })({NaiveConv({}, {x, w})});
  const auto casts = [&](const Options& options) {
    return std::ranges::count(net.Ops(options), "cast");
  };
  EXPECT_EQ(casts({}) == 0, HasBf16());
  EXPECT_EQ(std::ranges::count(net.Plan(), "onednn conv") == 1 && casts({}) == 0, HasBf16());
  EXPECT_TRUE(Holds(net.Run()[0], expected));

  // An op that oneDNN declines keeps its casts, and so gets the fast kernels for f32.
  net.registry = ClaimingBf16();
  EXPECT_EQ(casts({}) == 0, HasBf16());
  EXPECT_TRUE(Holds(net.Run()[0], expected));
  EXPECT_GT(casts({.use_onednn = false}), 0);
}

TEST(Bf16, IsScannedForTheValuesThatAKernelIsRightFor) {
  Array x = Full({5000}, 2);
  x.values[3] = -0.5;
  x.values[4999] = 64;
  const ValueRange range = oarlock::internal::RangeOf(Typed(DType::kBF16, x));
  EXPECT_EQ((std::vector{range.low, range.high, range.tiniest}), (std::vector{-0.5F, 64.F, 0.5F}));
  x.values[2500] = std::nan("");
  EXPECT_FALSE(ValueRange().Contains(oarlock::internal::RangeOf(Typed(DType::kBF16, x))));
}

}  // namespace
}  // namespace oarlock::onednn
