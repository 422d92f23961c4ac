load("//tools:rules.bzl", "shared_library")
load("//tools/dist:bundle.bzl", "bundle")

shared_library(
    name = "_core.so",
    srcs = ["core.cc"],
    deps = [
        "//tools/c_api",
        "@conda//:nanobind",
    ],
)

# What build_hook.py adds to the package.
bundle(
    name = "binaries",
    out = "binaries.tar",
    files = {"_core.so": ":_core.so"},
)
