load("//tools:rules.bzl", "HIGHWAY_DEFINES", "oarlock_library")

# The tests see it for the ops that only its patterns make.
oarlock_library(
    name = "tuned",
    srcs = glob(["**/*.cc"]),
    hdrs = glob(["**/*.h"]),
    copts = ["-fopenmp-simd"],
    local_defines = HIGHWAY_DEFINES,
    visibility = [
        "//kernels:__pkg__",
        "//tests:__pkg__",
    ],
    deps = [
        "//framework/passes",
        "//kernels:backend_names",
        "//kernels/common",
        "@conda//:hwy",
    ],
)
