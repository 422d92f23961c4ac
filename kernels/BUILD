load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "backend_names",
    hdrs = ["backend_names.h"],
    visibility = ["//framework:users"],
)

oarlock_library(
    name = "builtins",
    srcs = ["builtins.cc"],
    hdrs = ["builtins.h"],
    visibility = ["//framework:users"],
    deps = [
        ":backend_names",
        "//framework/core",
        "//framework/ops",
        "//framework/passes",
        "//kernels/native",
        "//kernels/onednn",
        "//kernels/tuned",
    ],
)
