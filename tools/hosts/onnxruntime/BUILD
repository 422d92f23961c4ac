load("//tools:rules.bzl", "oarlock_library", "shared_library")

oarlock_library(
    name = "provider",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    local_defines = ["ORT_API_MANUAL_INIT"],
    deps = [
        "//tools:version",
        "//tools/hosts/c",
        "@conda//:onnx",
        "@conda//:onnxruntime_headers",
    ],
    alwayslink = True,
)

shared_library(
    name = "liboarlock_onnxruntime.so",
    visibility = ["//visibility:public"],
    deps = [":provider"],
)
