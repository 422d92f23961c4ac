load("//tools:rules.bzl", "oarlock_library", "shared_library")
load("//tools/dist:bundle.bzl", "bundle")

oarlock_library(
    name = "openmp",
    srcs = ["openmp.cc"],
    hdrs = ["openmp.h"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    deps = ["//tools/hosts/c"],
)

oarlock_library(
    name = "core",
    srcs = [
        "context.cc",
        "core.cc",
        "program.cc",
        "recycler.cc",
        "session.cc",
    ],
    hdrs = [
        "bindings.h",
        "values.h",
    ],
    copts = ["-fvisibility=hidden"],  # As nanobind's own types are.
    linkstatic = True,  # Hidden symbols cannot be left for another shared library to define.
    deps = [
        ":openmp",
        "//tools/hosts/c",
        "@conda//:nanobind",
    ],
    alwayslink = True,
)

shared_library(
    name = "_core.so",
    deps = [":core"],
)

# oarlock.paddle compiles these against the headers of the Paddle that the user has.
PADDLE_ADAPTER = {
    "c": [
        "handles.h",
        "oarlock.h",
    ],
    "paddle": [
        "bridge.cc",
        "bridge.h",
        "custom_ops.cc",
        "kernels.cc",
        "replacement.cc",
        "replacement.h",
    ],
    "python": [
        "openmp.cc",
        "openmp.h",
    ],
}

# What build_hook.py adds to the package.
bundle(
    name = "binaries",
    out = "binaries.tar",
    files = {
        "_core.so": ":_core.so",
        "include/dlpack/dlpack.h": "@conda//:include/dlpack/dlpack.h",
    } | {
        "include/oarlock/tools/hosts/%s/%s" % (folder, file): "//tools/hosts/%s:%s" % (folder, file)
        for folder, files in PADDLE_ADAPTER.items()
        for file in files
    },
)
