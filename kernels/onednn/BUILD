load("//tools:rules.bzl", "oarlock_library")

# This library has what a host needs to write handlers of its own.
oarlock_library(
    name = "handler",
    srcs = [
        "arguments.cc",
        "desc.cc",
        "handler.cc",
        "out_of_memory.cc",
    ],
    hdrs = [
        "arguments.h",
        "desc.h",
        "handler.h",
        "out_of_memory.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//framework/core",
        "//platform:onednn",
    ],
)

oarlock_library(
    name = "onednn",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "arguments.cc",
            "desc.cc",
            "handler.cc",
            "out_of_memory.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "arguments.h",
            "desc.h",
            "handler.h",
            "out_of_memory.h",
        ],
    ),
    visibility = ["//kernels:__pkg__"],
    deps = [
        ":handler",
        "//framework/ops",
        "//framework/passes",
        "//kernels:backend_names",
        "//kernels/common",
    ],
)
