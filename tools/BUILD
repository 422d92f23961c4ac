load(":rules.bzl", "COPTS")

cc_binary(
    name = "oarlock",
    srcs = ["//tools/cli:main.cc"],
    copts = COPTS,
    visibility = ["//visibility:public"],
    deps = [
        "//platform:flags",
        "//tools/cli",
        "@conda//:gflags",
    ],
)
