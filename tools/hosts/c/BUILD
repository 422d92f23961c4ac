load("//tools:rules.bzl", "oarlock_library", "shared_library")

exports_files(
    [
        "handles.h",
        "oarlock.h",
    ],
    visibility = [
        "//tools/dist:__pkg__",
        "//tools/hosts/python:__pkg__",
    ],
)

oarlock_library(
    name = "header",
    hdrs = [
        "handles.h",
        "oarlock.h",
    ],
    deps = ["@conda//:dlpack"],
)

# The command loads op libraries too, and has none of the other functions.
OP_LIBRARY = [
    "attributes",
    "host_op",
    "op_library",
    "tensors",
]

oarlock_library(
    name = "op_library",
    srcs = [name + ".cc" for name in OP_LIBRARY],
    hdrs = [name + ".h" for name in OP_LIBRARY] + ["boundary.h"],
    linkopts = ["-ldl"],
    visibility = ["//tools/cli:__pkg__"],
    deps = [
        ":header",
        "//:oarlock",
    ],
)

oarlock_library(
    name = "functions",
    srcs = glob(
        ["*.cc"],
        exclude = [name + ".cc" for name in OP_LIBRARY],
    ),
    hdrs = ["context.h"],
    visibility = ["//tests:__pkg__"],
    deps = [
        ":op_library",
        "//framework/onnx",
        "//framework/paddle",
        "//tests/harness:runner",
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
