// Tests a host's own ops and converters in a model.

#include <gtest/gtest.h>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {
namespace {

// Gives x * factor, and x itself.
struct Times {
  static constexpr std::string_view kName = "com.acme.Times";
  static constexpr Arity kArity = {1, 1, 2};
  float factor = 1;

  void Attributes(AttributeVisitor& v) { v("factor", factor); }
  std::vector<Value> Lower(LowerBuilder& b) const {
    return {b.Add(Scale{factor}, {b.in(0)}), b.in(0)};
  }
  static TensorType Infer(const Inputs& in) { return in[0]; }
};

OnnxExtensions WithTimes() {
  const auto registry = std::make_shared<Registry>();
  registry->AddOps<Times>();
  return {registry};
}

Tensor RunModel(const std::string& nodes, const OnnxExtensions& extensions,
                const std::string& functions = "") {
  const std::string text = R"(<ir_version: 8, opset_import: ["": 17, "com.acme": 3]>
      g (float[n] x) => (float[n] y) {)" +
                           nodes + "}" + functions;
  const Session session(oarlock::internal::ImportOnnxBytes(text, "", {}, extensions),
                        DefaultRegistry());
  session.Run({F32(Full({5}, 1))});
  return session.Run({F32({{2}, {1, -2}})})[0];
}

TEST(AHostsOp, RunsANodeOfItsNameWithItsAttributes) {
  EXPECT_TRUE(
      Holds(RunModel("a = com.acme.Times<factor = 3.0>(x) y = com.acme.Times<factor = 2>(a)",
                     WithTimes()),
            {{2}, {6, -12}}));
  EXPECT_TRUE(Holds(RunModel("a, b = com.acme.Times<factor = 3.0>(x) y = Add(a, b)", WithTimes()),
                    {{2}, {4, -8}}));
  EXPECT_TRUE(Throws([] { RunModel("y = com.acme.Times<factr = 3.0>(x)", WithTimes()); },
                     "no attribute 'factr'"));
  EXPECT_TRUE(Throws([] { RunModel("a, b, y = com.acme.Times(x)", WithTimes()); }, "no output 2"));
  EXPECT_TRUE(Throws([] { RunModel("y = com.acme.Times(x)", {}); }, "com.acme.Times",
                     ErrorCode::kUnsupported));
}

TEST(AHostsOp, WinsOverAFunctionInTheFile) {
  const std::string function =
      R"(<domain: "com.acme", opset_import: ["": 17]> Times<factor>(a) => (b) { b = Neg(a) })";
  const std::string node = "y = com.acme.Times<factor = 3.0>(x)";
  EXPECT_TRUE(Holds(RunModel(node, {}, function), {{2}, {-1, 2}}));
  EXPECT_TRUE(Holds(RunModel(node, WithTimes(), function), {{2}, {3, -6}}));
}

TEST(AHostsConverter, TakesAnyNodeAndSeesEachShape) {
  OnnxExtensions extensions = WithTimes();
  extensions.converters["Relu"] = [](const OnnxCall& node, LowerBuilder& b) {
    return std::vector{b.Add(Abs{}, {node.inputs[0].value()})};
  };
  extensions.converters["com.acme.Times"] = [](const OnnxCall& node, LowerBuilder& b) {
    EXPECT_FALSE(node.inputs[0].has_value());
    const Value x = node.inputs[1].value();
    return std::vector{b.Add(Scale{1.0 * node.opset, 1.0 * b.type(x).dims[0]}, {x})};
  };
  EXPECT_TRUE(
      Holds(RunModel(R"(a = Relu(x) y = com.acme.Times("", a))", extensions), {{2}, {5, 8}}));
}

}  // namespace
}  // namespace oarlock::test
