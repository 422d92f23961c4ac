// Helpers for the tests of shapes that change.

#ifndef OARLOCK_TESTS_SHAPES_SUPPORT_H_
#define OARLOCK_TESTS_SHAPES_SUPPORT_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "oarlock/framework/onnx/import.h"
#include "oarlock/tests/support/support.h"

namespace oarlock::test {

// Imports a graph in ONNX's text syntax.
inline Program FromText(const std::string& graph) {
  return oarlock::internal::ImportOnnxBytes("<ir_version: 10, opset_import: [\"\": 23]>\n" + graph,
                                            "", {});
}

// Nothing about this op varies, so it is lowered only when its stage is compiled.
struct CompilationCounter {
  static constexpr std::string_view kName = "compilation_counter";
  std::shared_ptr<std::atomic<int>> count;

  void Attributes(AttributeVisitor&) {}
  std::optional<Value> Lower(LowerBuilder& b) const {
    ++*count;
    return b.in(0);
  }
  static TensorType Infer(const TensorType& x) { return x; }
};

// Returns a count of how often the program's last stage is compiled.
inline std::shared_ptr<std::atomic<int>> CountCompilations(Program& program) {
  const CompilationCounter op{std::make_shared<std::atomic<int>>()};
  program.Add(op, {program.Constant(F32(Full({}, 0)))});
  return op.count;
}

}  // namespace oarlock::test

#endif  // OARLOCK_TESTS_SHAPES_SUPPORT_H_
