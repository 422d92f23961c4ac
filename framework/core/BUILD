load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "core",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//framework:users"],
    deps = [
        "//layout",
        "//platform",
    ],
)
