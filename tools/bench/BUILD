load("//tools:rules.bzl", "COPTS")

cc_binary(
    name = "constants",
    srcs = ["constants.cc"],
    copts = COPTS,
    deps = [
        "//tools/cli",
        "//tools/hosts/c",
    ],
)

cc_binary(
    name = "eager",
    srcs = ["eager.cc"],
    copts = COPTS,
    deps = [
        "//:oarlock",
        "//tools/cli",
        "@conda//:benchmark",
    ],
)

cc_binary(
    name = "worker",
    srcs = ["worker.cc"],
    copts = COPTS,
    deps = [
        "//platform:flags",
        "//tools/cli",
        "@conda//:gflags",
        "@conda//:json",
    ],
)

cc_binary(
    name = "planning",
    srcs = ["planning.cc"],
    copts = COPTS,
    deps = ["//tools/cli"],
)

cc_binary(
    name = "ops",
    srcs = ["ops.cc"],
    copts = COPTS,
    deps = [
        "//:oarlock",
        "//kernels/onednn:handler",
        "//tools/cli",
        "@conda//:benchmark",
    ],
)
