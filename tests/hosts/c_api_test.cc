// Tests the C interface through oarlock.h.

#include <gmock/gmock.h>

#include <array>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <string>
#include <vector>

#include "oarlock/tools/hosts/c/handles.h"

namespace oarlock::handles {
namespace {

using ::testing::HasSubstr;
using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

constexpr DLDataType kF32 = {kDLFloat, 32, 1};

struct Buffer {
  Floats values;
  Integers shape;
  Integers strides;

  DLTensor View() {
    return {values.data(), {kDLCPU, 0},  static_cast<int32_t>(shape.size()),
            kF32,          shape.data(), strides.empty() ? nullptr : strides.data()};
  }
};

// Returns the first `count` floats in memory order, ignoring the strides.
Floats ValuesOf(const Result& result, int count) {
  const auto* data = static_cast<const float*>(result->dl_tensor.data);
  return {data, data + count};
}

class CApi : public ::testing::Test {
 protected:
  Result Call(const char* op, const std::vector<DLTensor>& inputs,
              const oarlock_attribute* attributes = nullptr) {
    DLManagedTensorVersioned* output = nullptr;
    Check(oarlock_call(context.get(), op, attributes, inputs.data(), inputs.size(), &output, 1));
    return Result(output);
  }

  void Fails(const char* op, const DLTensor& input, oarlock_status status, const char* text,
             const oarlock_attribute* attributes = nullptr) {
    DLManagedTensorVersioned* output = nullptr;
    EXPECT_EQ(oarlock_call(context.get(), op, attributes, &input, 1, &output, 1), status) << text;
    EXPECT_THAT(oarlock_last_error(), HasSubstr(text));
    EXPECT_EQ(output, nullptr);
  }

  Owned<oarlock_context> context = MakeContext({{"threads", "2"}});
  Buffer x{{1, -2, 3, -4, 5, -6}, {2, 3}};
};

TEST_F(CApi, KeepsStridesAndCopiesNoView) {
  x.strides = {1, 2};
  const Result y = Call("relu", {x.View()});
  EXPECT_EQ(Integers(y->dl_tensor.strides, y->dl_tensor.strides + 2), x.strides);
  EXPECT_EQ(ValuesOf(y, 6), (Floats{1, 0, 3, 0, 5, 0}));
  EXPECT_EQ(Call("transpose", {x.View()})->dl_tensor.data, x.values.data());
}

TEST_F(CApi, ReadsAnOffsetAndNegativeStrides) {
  x.shape = {3};
  x.strides = {-2};
  DLTensor view = x.View();
  view.byte_offset = 5 * sizeof(float);
  Buffer y{Floats(3), {3}};
  const DLTensor target = y.View();
  Check(oarlock_call_into(context.get(), "abs", nullptr, &view, 1, &target));
  EXPECT_EQ(y.values, (Floats{6, 4, 2}));
}

TEST_F(CApi, InfersAndDifferentiatesOneOp) {
  Buffer row{{1, 1, 1}, {3}};
  std::array inputs = {x.View(), row.View(), x.View()};
  const DLTensor gradient = row.View();
  Check(oarlock_gradient_into(context.get(), "sub", nullptr, inputs.data(), 3, 1, &gradient));
  EXPECT_EQ(row.values, (Floats{3, -3, 3}));
  EXPECT_EQ(oarlock_gradient_into(context.get(), "sub", nullptr, inputs.data(), 3, 2, &gradient),
            OARLOCK_INVALID_ARGUMENT);

  inputs[0].data = inputs[1].data = nullptr;
  DLManagedTensorVersioned* output = nullptr;
  Check(oarlock_infer(context.get(), "matmul", nullptr, inputs.data(), 2, &output, 1));
  const Result y(output);
  EXPECT_EQ(Integers(y->dl_tensor.shape, y->dl_tensor.shape + y->dl_tensor.ndim), Integers{2});
}

TEST_F(CApi, NamesWhatIsWrong) {
  Fails("rellu", x.View(), OARLOCK_UNSUPPORTED, "rellu");
  Fails(nullptr, x.View(), OARLOCK_INVALID_ARGUMENT, "'op' is NULL");
  Fails("add", x.View(), OARLOCK_INVALID_ARGUMENT, "takes 2 inputs");
  Fails("relu", DLTensor(), OARLOCK_INVALID_ARGUMENT, "");
  const auto with = [&](auto DLTensor::* field, auto value) {
    DLTensor tensor = x.View();
    tensor.*field = value;
    return tensor;
  };
  Fails("relu", with(&DLTensor::device, DLDevice{kDLCUDA}), OARLOCK_UNSUPPORTED, "kDLCPU");
  Fails("relu", with(&DLTensor::dtype, DLDataType{kDLComplex, 64, 1}), OARLOCK_UNSUPPORTED,
        "no dtype");
  Fails("relu", with(&DLTensor::ndim, -1), OARLOCK_INVALID_ARGUMENT, "ndim");
  Fails("relu", with(&DLTensor::shape, nullptr), OARLOCK_INVALID_ARGUMENT, "'shape' is NULL");
  Fails("relu", with(&DLTensor::data, nullptr), OARLOCK_INVALID_ARGUMENT, "null");
  Fails("relu", with(&DLTensor::byte_offset, 1), OARLOCK_INVALID_ARGUMENT, "aligned");

  oarlock_attribute axis = {sizeof(axis), "axis", OARLOCK_INT, 1};
  Fails("relu", x.View(), OARLOCK_INVALID_ARGUMENT, "no attribute 'axis'", &axis);
  axis.next = &axis;
  Fails("softmax", x.View(), OARLOCK_INVALID_ARGUMENT, "given twice", &axis);
  axis.size = 0;
  Fails("softmax", x.View(), OARLOCK_INVALID_ARGUMENT, "the size of 'attribute' is 0", &axis);

  const oarlock_attribute option = {sizeof(option), "threads", OARLOCK_INT, -1};
  oarlock_context* none = nullptr;
  EXPECT_EQ(oarlock_context_create(&option, &none), OARLOCK_INVALID_OPTION);
}

TEST_F(CApi, BuildsAProgramWithGradientsThatOutlivesItsContext) {
  oarlock_program* made = nullptr;
  Check(oarlock_program_create(context.get(), &made));
  Owned<oarlock_program> program(made);
  context.reset();
  const oarlock_value_info input = {sizeof(input), "w", kF32, -1};
  const DLTensor constant = x.View();
  std::array<oarlock_value, 5> v{};
  Check(oarlock_program_input(made, &input, &v[0]));
  Check(oarlock_program_constant(made, &constant, &v[1]));
  x.values.assign(6, 0);
  Check(oarlock_program_add(made, "mul", nullptr, &v[0], 2, &v[2], 1));
  Check(oarlock_program_add(made, "reduce_sum", nullptr, &v[2], 1, &v[3], 1));
  Check(oarlock_program_backward(made, v[3], &v[0], 1, &v[4]));
  Check(oarlock_program_output(made, "dw", v[4]));
  EXPECT_EQ(oarlock_program_output(made, "stranger", 99), OARLOCK_INVALID_ARGUMENT);
  oarlock_session* created = nullptr;
  Check(oarlock_session_create(made, &created));
  Owned<oarlock_session> session(created);
  program.reset();

  Buffer w{{1, 1, 1}, {3}};
  EXPECT_STREQ(oarlock_session_output(created, 0)->name, "dw");
  EXPECT_EQ(oarlock_session_input(created, 1), nullptr);
  EXPECT_THAT(Explain(created, {w.View()}), HasSubstr("\"steps\""));
  const std::vector<Result> results = handles::Run(created, {w.View()});
  session.reset();
  EXPECT_EQ(ValuesOf(results[0], 3), (Floats{-3, 3, -3}));
}

TEST_F(CApi, RunsAHostsOpWithItsShapeRuleAndAttribute) {
  const oarlock_attribute one = {sizeof(one), "count", OARLOCK_INT, 1};
  const oarlock_op op = {
      sizeof(op), "my.head", 1, 1, 1, &one, [](const oarlock_invocation* call) -> const char* {
        call->outputs[0].ndim = 1;
        call->outputs[0].shape[0] = call->attributes->integer;
        return call->attributes->integer > 6 ? "too many" : nullptr;
      }};
  int runs = 0;
  oarlock_kernel kernel = {sizeof(kernel), "my.head", kF32,
                           [](const oarlock_invocation* call) -> const char* {
                             ++*static_cast<int*>(call->user);
                             std::copy_n(static_cast<float*>(call->inputs[0].data),
                                         call->attributes->integer,
                                         static_cast<float*>(call->outputs[0].data));
                             return nullptr;
                           },
                           &runs};
  Check(oarlock_register_op(context.get(), &op));
  Check(oarlock_register_kernel(context.get(), &kernel));

  x.strides = {1, 2};
  oarlock_attribute count = {sizeof(count), "count", OARLOCK_INT, 4};
  EXPECT_EQ(ValuesOf(Call("my.head", {x.View()}, &count), 4), (Floats{1, 3, 5, -2}));
  EXPECT_EQ(Call("my.head", {x.View()})->dl_tensor.shape[0], 1);
  EXPECT_EQ(runs, 2);
  count.integer = 7;
  Fails("my.head", x.View(), OARLOCK_INVALID_ARGUMENT, "too many", &count);

  EXPECT_EQ(oarlock_register_op(context.get(), &op), OARLOCK_INVALID_ARGUMENT);
  kernel.op = "rellu";
  EXPECT_EQ(oarlock_register_kernel(context.get(), &kernel), OARLOCK_UNSUPPORTED);
  context = MakeContext({});
  Fails("my.head", x.View(), OARLOCK_UNSUPPORTED, "my.head");
}

TEST_F(CApi, TakesOpsAndKernelsOfTheFirstVersion) {
  const oarlock_op op = {
      offsetof(oarlock_op, gradient), "my.old", 1, 1, 1, nullptr, nullptr, nullptr, "unread"};
  oarlock_kernel kernel = {offsetof(oarlock_kernel, prepare), "my.old", kF32,
                           [](const oarlock_invocation* call) -> const char* {
                             std::fill_n(static_cast<float*>(call->outputs[0].data), 6, 7);
                             return nullptr;
                           }};
  kernel.backend = "unread";
  Check(oarlock_register_op(context.get(), &op));
  Check(oarlock_register_kernel(context.get(), &kernel));
  EXPECT_EQ(ValuesOf(Call("my.old", {x.View()}), 6), Floats(6, 7));
}

TEST_F(CApi, AKernelServesABuiltInOpInItsOwnLayoutOrDeclines) {
  // This kernel only copies memory, so its result shows in which order it got the elements.
  const oarlock_kernel kernel = {.size = sizeof(kernel),
                                 .op = "relu",
                                 .dtype = kF32,
                                 .run = [](const oarlock_invocation* call) -> const char* {
                                   std::copy_n(static_cast<const float*>(call->inputs[0].data), 6,
                                               static_cast<float*>(call->scratch));
                                   std::copy_n(static_cast<const float*>(call->scratch), 6,
                                               static_cast<float*>(call->outputs[0].data));
                                   return nullptr;
                                 },
                                 .prepare = [](oarlock_preparation* p) -> const char* {
                                   p->input_layouts[0] = OARLOCK_CHANNELS_LAST;
                                   p->scratch_bytes = 6 * sizeof(float);
                                   return p->inputs[0].ndim == 3 ? nullptr : "it needs rank 3";
                                 }};
  Check(oarlock_register_kernel(context.get(), &kernel));
  EXPECT_EQ(ValuesOf(Call("relu", {x.View()}), 6), (Floats{1, 0, 3, 0, 5, 0}));
  x.shape = {1, 2, 3};
  EXPECT_EQ(ValuesOf(Call("relu", {x.View()}), 6), (Floats{1, -4, -2, 5, 3, -6}));
}

TEST_F(CApi, PacksAConstantOnceAndFreesTheCopyWithIt) {
  struct Tally {
    int64_t allocations = 0;
    int64_t live = 0;
  } tally;
  const oarlock_allocator allocator = {
      sizeof(allocator),
      [](void* user, size_t bytes, size_t alignment) {
        ++static_cast<Tally*>(user)->allocations;
        static_cast<Tally*>(user)->live += static_cast<int64_t>(bytes);
        return std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
      },
      [](void* user, void* memory, size_t bytes) {
        static_cast<Tally*>(user)->live -= static_cast<int64_t>(bytes);
        std::free(memory);
      },
      &tally};
  Check(oarlock_context_set_allocator(context.get(), &allocator));
  Buffer rows{Floats(16 * 128, 1), {16, 128}};
  Buffer weights{Floats(128 * 128), {128, 128}};
  Buffer y{Floats(16 * 128), {16, 128}};
  const std::array inputs = {rows.View(), weights.View()};
  const DLTensor target = y.View();
  for (const float weight : {0.3F, 0.7F}) {
    std::ranges::fill(weights.values, weight);
    oarlock_constant* constant = nullptr;
    Check(oarlock_constant_create(context.get(), &inputs[1], &constant));
    const std::array<const oarlock_constant*, 2> constants = {nullptr, constant};
    const oarlock_call_options options = {sizeof(options), constants.data(), &target};
    Check(oarlock_call_with(context.get(), &options, "matmul", nullptr, inputs.data(), 2, nullptr,
                            0));
    const Tally first = tally;
    Check(oarlock_call_with(context.get(), &options, "matmul", nullptr, inputs.data(), 2, nullptr,
                            0));
    EXPECT_NEAR(y.values.back(), 128 * weight, 1e-3);
    EXPECT_EQ(tally.allocations, first.allocations);
    EXPECT_EQ(oarlock_call_with(MakeContext({}).get(), &options, "matmul", nullptr, inputs.data(),
                                2, nullptr, 0),
              OARLOCK_INVALID_ARGUMENT);
    oarlock_constant_destroy(constant);
    EXPECT_GE(first.live - tally.live, 128 * 128 * sizeof(float));
  }
  context.reset();
  EXPECT_EQ(tally.live, 0);
}

TEST_F(CApi, TakesOnednnFromTheEnvironmentAnOptionOrItsSwitch) {
  const std::string model =
      R"(<ir_version: 8, opset_import: ["": 17]> g (float[2, 3] x) => (float[] y) { y = Abs(x) })";
  const auto uses_onednn = [&](const oarlock_session* session) {
    return std::string(Explain(session, {x.View()})).find("jit") != std::string::npos;
  };
  setenv("FLAGS_use_mkldnn", "0", 1);
  const Owned<oarlock_context> off = MakeContext({});
  const Owned<oarlock_context> on = MakeContext({{"use_onednn", "true"}});
  unsetenv("FLAGS_use_mkldnn");
  const Owned<oarlock_session> session =
      MakeSession(Load(off.get(), nullptr, model.data(), model.size()).get());
  EXPECT_FALSE(uses_onednn(session.get()));
  EXPECT_TRUE(
      uses_onednn(MakeSession(Load(on.get(), nullptr, model.data(), model.size()).get()).get()));
  Check(oarlock_context_use_onednn(off.get(), 1));
  EXPECT_TRUE(uses_onednn(session.get()));
}

TEST_F(CApi, InfersStridesToo) {
  const DLTensor input = x.View();
  DLManagedTensorVersioned* output = nullptr;
  Check(oarlock_infer(context.get(), "transpose", nullptr, &input, 1, &output, 1));
  const Result y(output);
  ASSERT_NE(y->dl_tensor.strides, nullptr);
  EXPECT_EQ(Integers(y->dl_tensor.strides, y->dl_tensor.strides + 2), (Integers{2, 1}));
}

TEST_F(CApi, KeepsTheRangeOfADivisorsGradient) {
  Buffer dividend{{1e36}, {1}};
  Buffer divisor{{1e3}, {1}};
  Buffer upstream{{1e6}, {1}};
  const std::array inputs = {dividend.View(), divisor.View(), upstream.View()};
  Check(oarlock_gradient_into(context.get(), "div", nullptr, inputs.data(), 3, 1, &inputs[2]));
  EXPECT_FLOAT_EQ(upstream.values[0], -1e36);
}

TEST_F(CApi, TakesAnyByteButZeroForTrue) {
  using Bytes = std::vector<uint8_t>;
  const auto bytes_of = [](const Result& result) {
    const auto* data = static_cast<const uint8_t*>(result->dl_tensor.data);
    return Bytes(data, data + 3);
  };
  Bytes bytes = {255, 0, 2};
  int64_t size = 3;
  const DLTensor mask = {bytes.data(), {kDLCPU, 0}, 1, {kDLBool, 8, 1}, &size};
  EXPECT_EQ(bytes_of(Call("bitwise_and", {mask, mask})), (Bytes{1, 0, 1}));
  EXPECT_EQ(bytes, (Bytes{255, 0, 2}));

  const oarlock_op op = {sizeof(op), "my.all", 1, 1, 1};
  const oarlock_kernel kernel = {
      sizeof(kernel), "my.all", mask.dtype, [](const oarlock_invocation* call) -> const char* {
        std::fill_n(static_cast<uint8_t*>(call->outputs[0].data), 3, 255);
        return nullptr;
      }};
  Check(oarlock_register_op(context.get(), &op));
  Check(oarlock_register_kernel(context.get(), &kernel));
  EXPECT_EQ(bytes_of(Call("my.all", {mask})), (Bytes{1, 1, 1}));
}

TEST_F(CApi, TakesOptionsAsTheFlagsDo) {
  EXPECT_NO_THROW(
      MakeContext({{"use_mkldnn", "yes"}, {"strict_math", "TRUE"}, {"threads", "0x2"}}));
  EXPECT_THROW(MakeContext({{"use_mkldnn", "yes"}, {"use_onednn", "no"}}), Failure);
}

TEST_F(CApi, TakesAStructOfVersion1) {
  oarlock_program* made = nullptr;
  Check(oarlock_program_create(context.get(), &made));
  const Owned<oarlock_program> program(made);
  constexpr size_t kSizeInVersion1 = 48;
  const oarlock_value_info input = {kSizeInVersion1, "x", kF32, -1};
  oarlock_value value = 0;
  EXPECT_EQ(oarlock_program_input(made, &input, &value), OARLOCK_OK);
}

TEST_F(CApi, ReportsALackOfMemory) {
  const oarlock_op op = {
      sizeof(op), "my.greedy", 1, 1, 1, nullptr, [](const oarlock_invocation*) -> const char* {
        throw std::bad_alloc();
      }};
  Check(oarlock_register_op(context.get(), &op));
  Fails("my.greedy", x.View(), OARLOCK_OUT_OF_MEMORY, "out of memory");
  EXPECT_EQ(ValuesOf(Call("abs", {x.View()}), 2), (Floats{1, 2}));
}

TEST_F(CApi, RunsOnAHostsPool) {
  int most = 0;
  oarlock_thread_pool pool = {sizeof(pool), 3,
                              [](void* user, int32_t count, oarlock_task task, void* data) {
                                int& seen = *static_cast<int*>(user);
                                seen = std::max(seen, count);
                                while (count > 0) task(data, --count);
                              },
                              &most};
  constexpr int kSide = 512;
  Buffer ones{Floats(size_t{kSide} * kSide, 1), {kSide, kSide}};
  for (const char* use_onednn : {"true", "false"}) {
    most = 0;
    context = MakeContext({{"use_onednn", use_onednn}}, pool);
    EXPECT_THAT(ValuesOf(Call("matmul", {ones.View(), ones.View()}), kSide * kSide),
                ::testing::Each(kSide));
    EXPECT_EQ(most, 3);
  }
  pool.run = nullptr;
  EXPECT_THROW(MakeContext({}, pool), Failure);
}

TEST_F(CApi, RunsWithAStateATargetAndCancellation) {
  const std::string model = R"(<ir_version: 8, opset_import: ["": 17]>
      g (float[n, 3] past, float[2, 3] x) => (float[m, 3] present, float[2, 3] y) {
        present = Concat<axis = 0>(past, x) y = Neg(x) })";
  const Owned<oarlock_session> session =
      MakeSession(Load(context.get(), nullptr, model.data(), model.size()).get());
  const size_t first = 0;
  oarlock_state* made = nullptr;
  Check(oarlock_state_create(session.get(), &first, &first, 1, &made));
  const Owned<oarlock_state> state(made);

  Buffer y{Floats(6), {2, 3}};
  const std::array targets = {DLTensor(), y.View()};
  oarlock_run_options options{.state = made, .targets = targets.data()};
  for (const DLTensor& past : {x.View(), DLTensor(), DLTensor()})
    EXPECT_THAT(handles::Run(session.get(), {past, x.View()}, options), ::testing::Each(nullptr));
  EXPECT_EQ(y.values, (Floats{-1, 2, -3, 4, -5, 6}));

  options.cancelled = [](void*) { return 1; };
  try {
    handles::Run(session.get(), {DLTensor(), x.View()}, options);
    ADD_FAILURE() << "the run went on";
  } catch (const Failure& failure) {
    EXPECT_EQ(failure.status, OARLOCK_CANCELLED);
  }
  DLManagedTensorVersioned* value = nullptr;
  Check(oarlock_state_get(made, 0, &value));
  const Result kept(value);
  EXPECT_EQ(value->dl_tensor.shape[0], 8);
  EXPECT_EQ(ValuesOf(kept, 24).back(), -6);
}

TEST_F(CApi, BuildsFromOnnxOpsGradientsAndLateConstants) {
  for (const int32_t copy : {0, 1}) {
    oarlock_program* made = nullptr;
    Check(oarlock_program_create(context.get(), &made));
    const Owned<oarlock_program> program(made);
    std::array<oarlock_value, 3> clip = {0, -1, 0};  // The lower bound is left out.
    const oarlock_value_info top{sizeof(top), "top", kF32};
    const oarlock_value_info input{sizeof(input), "x", kF32, -1};
    Check(oarlock_program_input(made, &top, &clip[2]));
    Check(oarlock_program_input(made, &input, clip.data()));
    oarlock_value y = 0;
    EXPECT_EQ(oarlock_program_add_onnx(made, "Clop", nullptr, clip.data(), 3, &y, 1),
              OARLOCK_UNSUPPORTED);
    Check(oarlock_program_add_onnx(made, "Clip", nullptr, clip.data(), 3, &y, 1));
    const std::array operands = {clip[0], y, y};
    Check(oarlock_program_add_gradient(made, "mul", nullptr, operands.data(), 3, /*of=*/0, &y));
    Check(oarlock_program_output(made, "y", y));
    Buffer two{{2}, {}};
    const DLTensor bound = two.View();
    EXPECT_EQ(oarlock_program_make_constant(made, "none", &bound, copy), OARLOCK_INVALID_ARGUMENT);
    Check(oarlock_program_make_constant(made, "top", &bound, copy));
    if (copy != 0) two.values[0] = 0;

    Floats placed;
    const auto place = [](void* user, size_t, const DLTensor* type) -> void* {
      static_cast<Floats*>(user)->resize(type->shape[0] * type->shape[1]);
      return static_cast<Floats*>(user)->data();
    };
    EXPECT_THAT(
        handles::Run(MakeSession(made).get(), {x.View()}, {.user = &placed, .place_output = place}),
        ::testing::Each(nullptr));
    EXPECT_EQ(placed, (Floats{1, 4, 4, 16, 4, 36}));
  }
}

TEST_F(CApi, AFingerprintNoticesAnyByteOnAnyNumberOfThreads) {
  std::vector<char> memory(1'000'001);
  const auto fingerprint = [&](const Owned<oarlock_context>& on) {
    uint64_t result = 0;
    Check(oarlock_fingerprint(on.get(), memory.data(), memory.size(), &result));
    return result;
  };
  const uint64_t before = fingerprint(context);
  EXPECT_EQ(fingerprint(MakeContext({})), before);
  for (const size_t place : {0, 65'535, 65'536, 1'000'000}) {
    memory[place] = 1;
    EXPECT_NE(fingerprint(context), before) << place;
    memory[place] = 0;
  }
}

}  // namespace
}  // namespace oarlock::handles
