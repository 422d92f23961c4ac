load("//tools:rules.bzl", "oarlock_library", "shared_library")

exports_files(
    ["oarlock.h"],
    visibility = ["//tools/dist:__pkg__"],
)

oarlock_library(
    name = "header",
    hdrs = [
        "handles.h",
        "oarlock.h",
    ],
    deps = ["@conda//:dlpack"],
)

oarlock_library(
    name = "functions",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "handles.h",
            "oarlock.h",
        ],
    ),
    visibility = ["//tests:__pkg__"],
    deps = [
        ":header",
        "//:oarlock",
        "//framework/onnx",
        "//tools/report",
        "@conda//:absl",
    ],
    alwayslink = True,
)

shared_library(
    name = "liboarlock.so",
    visibility = ["//visibility:public"],
    deps = [":functions"],
)

# The header with the shared library, for the adapters.
oarlock_library(
    name = "c",
    srcs = [":liboarlock.so"],
    visibility = ["//tools:__subpackages__"],
    deps = [":header"],
)
