load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "builtins",
    srcs = ["builtins.cc"],
    hdrs = ["builtins.h"],
    visibility = ["//framework:users"],
    deps = [
        "//framework/core",
        "//framework/ops",
        "//framework/passes",
        "//kernels/native",
        "//kernels/onednn",
    ],
)
