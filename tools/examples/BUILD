load("//tools:rules.bzl", "COPTS")

cc_library(
    name = "train_lib",
    srcs = ["train.cc"],
    copts = COPTS,
    deps = [
        "//:oarlock",
        "//platform:flags",
        "@conda//:gflags",
    ],
)

cc_binary(
    name = "train",
    deps = [":train_lib"],
)

cc_test(
    name = "train_test",
    deps = [":train_lib"],
)
