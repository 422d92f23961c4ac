load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "paddle",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    implementation_deps = [
        "@conda//:absl",
        "@conda//:json",
        "@conda//:onnx",
    ],
    visibility = ["//visibility:public"],
    deps = ["//framework/onnx"],
)
