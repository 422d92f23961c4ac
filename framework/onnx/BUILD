load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "onnx",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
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
