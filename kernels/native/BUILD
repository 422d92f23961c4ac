load("//tools:rules.bzl", "HIGHWAY_DEFINES", "oarlock_library")

oarlock_library(
    name = "native",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    copts = ["-fopenmp-simd"],
    # ParallelFor does all the threading.
    local_defines = ["EIGEN_DONT_PARALLELIZE"] + HIGHWAY_DEFINES,
    visibility = ["//kernels:__pkg__"],
    deps = [
        "//framework/core",
        "//framework/ops",
        "//framework/passes",
        "@conda//:eigen",
        "@conda//:hwy",
    ],
)
