load("//tools:rules.bzl", "oarlock_library")

# A plan as text, JSON, HTML and a trace, for the command line and the hosts.
oarlock_library(
    name = "report",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//framework/runtime",
        "//kernels:backend_names",
        "@conda//:absl",
        "@conda//:json",
    ],
)
