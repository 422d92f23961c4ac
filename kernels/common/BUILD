load("//tools:rules.bzl", "HIGHWAY_DEFINES", "oarlock_library")

# This library holds the vector loops and other building blocks that the backends share. It
# registers no kernel.
oarlock_library(
    name = "common",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    copts = ["-fopenmp-simd"],
    local_defines = HIGHWAY_DEFINES,
    visibility = ["//kernels:__subpackages__"],
    deps = [
        "//framework/core",
        "//framework/ops",
        "@conda//:eigen",
        "@conda//:hwy",
    ],
)
