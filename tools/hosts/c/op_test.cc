// Runs a record of the test harness that a host has described in C.

#include <algorithm>
#include <string>
#include <vector>

#include "oarlock/tests/harness/runner.h"
#include "oarlock/tools/hosts/c/boundary.h"
#include "oarlock/tools/hosts/c/context.h"
#include "oarlock/tools/hosts/c/tensors.h"

using namespace oarlock;
using namespace oarlock::c_api;

namespace {

// Calls the test's reference or its adjustment, and returns the outputs that it has set.
test::Arrays CallOnArrays(oarlock_callback callback, const oarlock_op_test& test,
                          test::Arrays& arrays, int num_outputs) {
  std::vector<Tensor> tensors;
  for (test::Array& array : arrays)
    tensors.push_back(Tensor::Borrow(array.values.data(), DType::kF64, array.dims));
  std::vector<DLTensor> inputs(tensors.size());
  std::ranges::transform(tensors, inputs.begin(), ViewOf);
  std::vector<DLTensor> outputs(num_outputs,
                                {.device = {kDLCPU, 0}, .dtype = ToDlpack(DType::kF64)});
  struct Question {
    oarlock_callback callback;
    oarlock_invocation invocation;
    const char* message;
  } question{callback,
             {sizeof(oarlock_invocation), test.user, test.attributes, inputs.data(), inputs.size(),
              outputs.data(), outputs.size()}};
  const auto ask = [](void* data) -> int32_t {
    auto& q = *static_cast<Question*>(data);
    return (q.message = q.callback(&q.invocation)) != nullptr ? 1 : 0;
  };
  if (AskHost(ask, &question)) Fail(ErrorCode::kCancelled, question.message);
  test::Arrays results;
  for (const DLTensor& output : outputs) results.push_back(test::Array::Of(Borrow(output)));
  return results;
}

test::internal::Record RecordOf(const Registry& registry, const oarlock_op_test& test) {
  test::internal::Record record{
      .op = registry.MakeOp(RequiredString(test.op, "op"), MapOf(test.attributes))};
  for (const oarlock_test_case& one : RequiredSpan(test.cases, test.num_cases, "cases")) {
    internal::CheckArity(record.op, one.num_inputs);
    std::vector<Dims>& shapes = record.cases.emplace_back();
    for (DLTensor input : RequiredSpan(one.inputs, one.num_inputs, "inputs")) {
      if (input.dtype.bits != 0)
        record.dtypes[static_cast<int>(shapes.size())] = FromDlpack(input.dtype);
      input.dtype = ToDlpack(DType::kF32);
      shapes.push_back(TypeOf(input).dims);
    }
  }
  OARLOCK_ENFORCE(test.reference != nullptr, "'reference' is NULL");
  record.reference = [&test, count = record.op.model().arity().outputs](test::Arrays inputs) {
    return CallOnArrays(test.reference, test, inputs, count);
  };
  if (test.adjust != nullptr)
    record.adjust = [&test](test::Arrays& inputs) { CallOnArrays(test.adjust, test, inputs, 0); };
  if (test.tolerance > 0) record.tolerance = test.tolerance;
  record.check_gradient = test.check_gradient != 0;
  if (test.may_decline != nullptr) record.may_decline = internal::SplitText(test.may_decline, ',');
  record.gradient_may_decline = record.may_decline;
  return record;
}

}  // namespace

oarlock_status oarlock_test_op(const oarlock_context* context, const oarlock_op_test* test,
                               oarlock_verdict* verdict, const char** report) {
  return Guard([&] {
    const oarlock_op_test& given = SizeChecked(test, "test");
    Required(verdict, "verdict");
    Required(report, "report");
    const test::internal::Settings settings{
        .options = Required(context, "context").options,
        .layouts = internal::SplitText(given.layout != nullptr ? given.layout : "", ','),
        .backend = given.backend != nullptr ? given.backend : "",
        .seed = given.seed};
    CheckSettings(*context->registry, settings);
    const test::internal::Outcome outcome =
        RunRecord(RecordOf(*context->registry, given), context->registry, settings);

    std::vector<std::string> lines;
    lines.reserve(outcome.failures.size());
    for (const test::internal::Failure& failure : outcome.failures)
      lines.push_back(failure.message);
    if (lines.empty()) lines = outcome.skipped;
    if (lines.empty() && !outcome.tested_any) lines = {"no kernel took a case"};
    thread_local std::string text;
    text = internal::Join(lines, "\n");
    *report = text.c_str();
    *verdict = !outcome.failures.empty() ? OARLOCK_FAILED
               : lines.empty()           ? OARLOCK_PASSED
                                         : OARLOCK_SKIPPED;
  });
}
