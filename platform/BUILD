load("//tools:rules.bzl", "oarlock_library")

oarlock_library(
    name = "platform",
    srcs = [
        "buffer.cc",
        "cpu.cc",
        "dtype.cc",
        "file.cc",
        "parallel.cc",
        "text.cc",
    ],
    hdrs = [
        "buffer.h",
        "cpu.h",
        "dtype.h",
        "error.h",
        "file.h",
        "function_ref.h",
        "options.h",
        "parallel.h",
        "text.h",
    ],
    copts = ["-fopenmp"],
    linkopts = ["-fopenmp"],
    visibility = ["//:__subpackages__"],
    deps = ["@conda//:hwy"],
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
        "@conda//:onednn",
    ],
)

# The only target that links gflags: two copies of it in one process abort.
oarlock_library(
    name = "flags",
    srcs = ["flags.cc"],
    hdrs = ["flags.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":platform",
        "@conda//:gflags",
    ],
    alwayslink = True,
)
