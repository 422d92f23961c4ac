load("//tools:rules.bzl", "HIGHWAY_DEFINES", "oarlock_library")

oarlock_library(
    name = "platform",
    srcs = [
        "buffer.cc",
        "cpu.cc",
        "cpu_count.cc",
        "dtype.cc",
        "error.cc",
        "file.cc",
        "options.cc",
        "parallel.cc",
        "simd_value_range.cc",
        "text.cc",
        "thread_pool.cc",
    ],
    hdrs = [
        "buffer.h",
        "cpu.h",
        "cpu_count.h",
        "dtype.h",
        "error.h",
        "file.h",
        "function_ref.h",
        "options.h",
        "parallel.h",
        "text.h",
        "thread_pool.h",
        "value_range.h",
    ],
    linkopts = ["-pthread"],
    local_defines = HIGHWAY_DEFINES,
    visibility = ["//:__subpackages__"],
    deps = [
        "@conda//:absl",
        "@conda//:hwy",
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
