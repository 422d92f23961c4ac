load("//tools:rules.bzl", "HIGHWAY_DEFINES", "oarlock_library")

# The tests depend on this library to build the ops that otherwise only its patterns create.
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
