load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "layout",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//framework:__subpackages__",
        "//kernels:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = ["//platform"],
)
