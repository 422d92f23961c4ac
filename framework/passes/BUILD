load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "passes",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//framework:users"],
    deps = [
        "//framework/core",
        "//framework/graph",
        "//framework/ops",
        "@conda//:absl",
    ],
)
