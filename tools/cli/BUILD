load("//tools:rules.bzl", "oarlock_library")

exports_files(
    ["main.cc"],
    visibility = ["//tools:__pkg__"],
)

oarlock_library(
    name = "cli",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = [
        "//tests/fuzz:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//:oarlock",
        "//framework/onnx",
        "//framework/paddle",
        "//tools/hosts/c:op_library",
        "//tools/report",
        "@conda//:absl",
        "@conda//:json",
        "@conda//:miniz",
    ],
)
