load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "runtime",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//framework:users"],
    deps = [
        "//framework/core",
        "//framework/graph",
        "//framework/passes",
        "@conda//:absl",
    ],
)
