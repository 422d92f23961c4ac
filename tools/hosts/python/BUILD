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

shared_library(
    name = "_core.so",
    srcs = ["core.cc"],
    deps = [
        ":openmp",
        "//tools/hosts/c",
        "@conda//:nanobind",
    ],
)

# What build_hook.py adds to the package.
bundle(
    name = "binaries",
    out = "binaries.tar",
    files = {"_core.so": ":_core.so"},
)
