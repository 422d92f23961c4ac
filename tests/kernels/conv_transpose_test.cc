// Tests the kernels of transposed convolution.

#include <oneapi/dnnl/dnnl_version.h>
#include <utility>
#include <vector>

#include "oarlock/tests/support/references.h"

namespace oarlock::test {
namespace {

OARLOCK_OP_TESTS(ConvTranspose, test) {
  // `plain` is the same op with explicit pads, which the reference needs.
  const auto as = [&](const ConvTranspose& op, const ConvTranspose& plain) -> OpTest& {
    return test(op).Reference(InFormat(
        op.data_format, [plain](const Arrays& in) { return NaiveConvTranspose(plain, in); }));
  };
  const auto record = [&](const ConvTranspose& op) -> OpTest& {
    return as(op, op).MayDecline(kOnednnBackend, !HasBrgemm());
  };
  // oneDNN 3.6 has only reference code for some outputs that are no multiple of the stride.
  const bool is_old = DNNL_VERSION_MAJOR == 3 && DNNL_VERSION_MINOR < 12;
  record({})
      .Case({{2, 17, 3, 2}, {17, 6, 2, 3}, {6}})
      .Case({{1, 1, 2, 2}, {1, 2, 5, 5}})
      .Case({{0, 3, 2, 2}, {3, 2, 1, 1}})
      .Case({{1, 0, 2, 2}, {0, 2, 1, 1}, {2}});
  record({.strides = {2, 2}, .pads = {1, 1, 1, 1}}).Case({{1, 16, 12, 11}, {16, 9, 4, 4}, {9}});
  record({.strides = {3, 2}, .pads = {2, 0, 1, 1}, .output_padding = {2, 1}})
      .Case({{2, 8, 3, 4}, {8, 3, 2, 3}, {3}})
      .MayDecline(kOnednnBackend, is_old);
  record({.pads = {1, 0, 0, 2}, .dilations = {2, 3}}).Case({{1, 4, 3, 3}, {4, 4, 2, 2}});
  record({.strides = {2, 2}, .groups = 2})
      .Case({{1, 32, 2, 3}, {32, 16, 3, 3}, {32}})
      .Case({{1, 6, 2, 2}, {6, 2, 2, 2}});
  record({.strides = {4}, .pads = {2, 2}}).Case({{2, 5, 9}, {5, 4, 8}, {4}});
  record({.strides = {1, 2, 2}, .pads = {1, 0, 1, 0, 1, 1}})
      .Case({{1, 3, 3, 2, 3}, {3, 8, 2, 3, 3}});
  record({.strides = {2, 2}, .data_format = kNHWC}).Case({{2, 3, 3, 3}, {3, 3, 2, 2}, {3}});

  const auto back = [&](const ConvTranspose& op, const std::vector<Dims>& shapes) -> OpTest& {
    return record(op).Case(shapes).CheckGradient().GradientMayDecline(kOnednnBackend, !HasBrgemm());
  };
  back({.strides = {2, 2}, .pads = {1, 1, 1, 1}}, {{2, 8, 2, 2}, {8, 3, 3, 3}, {3}})
      .MayDecline(kOnednnBackend, is_old);
  // oneDNN has only reference code for some weight gradients of so few channels.
  back({.strides = {3, 2}, .pads = {2, 0, 1, 1}, .output_padding = {2, 1}, .data_format = kNHWC},
       {{2, 2, 2, 3}, {3, 3, 2, 3}})
      .GradientMayDecline(kOnednnBackend);
  back({.strides = {2}, .dilations = {2}}, {{1, 3, 4}, {3, 2, 3}})
      .MayDecline(kOnednnBackend)
      .GradientMayDecline(kOnednnBackend);
  back({.strides = {2, 2}, .groups = 8}, {{1, 8, 2, 3}, {8, 1, 2, 2}});
  // The output ends in a tail that no tap reaches, and that is longer than a stride.
  back({.dilations = {3}, .output_padding = {2}}, {{1, 2, 3}, {2, 2, 2}, {2}})
      .GradientMayDecline(kOnednnBackend)
      .MayDecline(kOnednnBackend);
  // oneDNN has only scalar code for this bias.
  record({.strides = {2, 2}, .groups = 8})
      .Case({{1, 8, 3, 3}, {8, 1, 2, 2}, {8}})
      .MayDecline(kOnednnBackend);

  const Dims strides = {2, 2};
  for (const auto& [op, plain] : std::vector<std::pair<ConvTranspose, ConvTranspose>>{
           {{.strides = strides, .auto_pad = AutoPad::kSameUpper},
            {.strides = strides, .pads = {0, 1, 1, 1}}},
           {{.strides = strides, .auto_pad = AutoPad::kSameLower},
            {.strides = strides, .pads = {1, 1, 0, 1}}},
           {{.strides = strides, .output_shape = {8, 5}},
            {.strides = strides, .pads = {0, 2, 0, 1}, .output_padding = {1, 0}}}}) {
    as(op, plain).Case({{1, 4, 3, 3}, {4, 4, 3, 4}}).MayDecline(kOnednnBackend, !HasBrgemm());
  }
}

}  // namespace
}  // namespace oarlock::test
