load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "native",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    copts = ["-fopenmp-simd"],
    local_defines = [
        # ParallelFor does all the threading.
        "EIGEN_DONT_PARALLELIZE",
        # One Highway target for each level of --max_isa, and the baseline.
        "HWY_DISABLED_TARGETS='(HWY_SSSE3|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)'",
    ],
    visibility = ["//kernels:__pkg__"],
    deps = [
        "//framework/core",
        "//framework/ops",
        "//framework/passes",
        "@conda//:eigen",
        "@conda//:hwy",
    ],
)
