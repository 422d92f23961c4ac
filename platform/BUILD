load("//tools:rules.bzl", "HIGHWAY_DEFINES", "oarlock_library")

oarlock_library(
    name = "platform",
    srcs = glob(
        ["*.cc"],
        exclude = [
            "flag*",
            "onednn*",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "flag*",
            "onednn*",
        ],
    ),
    linkopts = ["-pthread"],
    local_defines = HIGHWAY_DEFINES,
    visibility = ["//:__subpackages__"],
    deps = [
        "@conda//:absl",
        "@conda//:hwy",
        "@conda//:onednn",
    ],
)

oarlock_library(
    name = "onednn",
    srcs = ["onednn.cc"],
    hdrs = ["onednn.h"],
    visibility = [
        "//kernels/onednn:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":platform",
        "@conda//:absl",
        "@conda//:onednn",
    ],
)

# Only this target and the next link gflags: two copies of it in one process abort.
oarlock_library(
    name = "flags_reader",
    srcs = ["flags_reader.cc"],
    hdrs = [
        "flag_defaults.h",
        "flags.h",
    ],
    visibility = ["//tests/harness:__pkg__"],
    deps = [
        ":platform",
        "@conda//:gflags",
    ],
)

oarlock_library(
    name = "flags",
    srcs = ["flags.cc"],
    visibility = ["//visibility:public"],
    deps = [":flags_reader"],
    alwayslink = True,
)
