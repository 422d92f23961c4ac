load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//framework:users"],
    deps = [
        "//framework/core",
        "//framework/ops",
        "@conda//:absl",
    ],
)
