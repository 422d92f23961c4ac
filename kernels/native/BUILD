load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "native",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    copts = ["-fopenmp-simd"],
    # ParallelFor does all the threading, so Eigen must do none.
    local_defines = ["EIGEN_DONT_PARALLELIZE"],
    unit_per_folder = True,
    visibility = ["//kernels:__pkg__"],
    deps = [
        "//framework/passes",
        "//kernels:backend_names",
        "//kernels/common",
        "@conda//:eigen",
    ],
)
