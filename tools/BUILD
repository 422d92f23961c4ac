load(":rules.bzl", "COPTS", "oarlock_library")

config_setting(
    name = "separate_files",
    define_values = {"oarlock_files": "separate"},
    visibility = ["//visibility:public"],
)

oarlock_library(
    name = "version",
    hdrs = ["version.h"],
    visibility = ["//tools:__subpackages__"],
)

cc_binary(
    name = "oarlock",
    srcs = ["//tools/cli:main.cc"],
    copts = COPTS,
    visibility = ["//visibility:public"],
    deps = [
        ":version",
        "//platform:flags",
        "//tools/cli",
        "@conda//:gflags",
    ],
)
