load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "harness",
    testonly = True,
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//:oarlock",
        "//platform:flags",
        "@conda//:gflags",
        "@conda//:gtest",
        "@conda//:onednn",
    ],
)

# The harness with a main() that reads the flags and runs the records on DefaultRegistry().
oarlock_library(
    name = "main",
    testonly = True,
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [":harness"],
)
