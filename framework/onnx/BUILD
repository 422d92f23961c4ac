load("//tools:rules.bzl", "oarlock_library")

# This lists every version of every standard op, for reader/schemas.cc.
genrule(
    name = "schema_list",
    srcs = ["@conda//:include/onnx/defs/operator_sets.h"],
    outs = ["schema_list.inc"],
    cmd = "sed -n 's/^class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME(Onnx, \\(.*\\));/OARLOCK_SCHEMA(\\1)/p' $< >$@",
)

oarlock_library(
    name = "onnx",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]) + ["schema_list.inc"],
    implementation_deps = [
        "@conda//:absl",
        "@conda//:onnx",
    ],
    unit_per_folder = True,
    visibility = ["//visibility:public"],
    deps = [
        "//framework/core",
        "//framework/graph",
        "//framework/ops",
    ],
)
