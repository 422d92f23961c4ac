load("//tools:rules.bzl", "oarlock_library")

# This part runs a record. The C interface has it too, so it uses neither GoogleTest nor gflags.
oarlock_library(
    name = "runner",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "main.cc",
            "op_test.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["op_test.h"],
    ),
    visibility = ["//tools/hosts/c:__pkg__"],
    deps = [
        "//:oarlock",
        "@conda//:absl",
        "@conda//:onednn",
    ],
)

oarlock_library(
    name = "harness",
    testonly = True,
    srcs = ["op_test.cc"],
    hdrs = ["op_test.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":runner",
        "//platform:flags_reader",
        "@conda//:gflags",
        "@conda//:gtest",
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
