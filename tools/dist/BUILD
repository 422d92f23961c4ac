load(":bundle.bzl", "bundle")

exports_files(
    ["bundle.py"],
    visibility = ["//tools:__subpackages__"],
)

bundle(
    name = "archive",
    out = "oarlock.tar.gz",
    files = {
        "include/dlpack/dlpack.h": "@conda//:include/dlpack/dlpack.h",
        "include/oarlock.h": "//tools/hosts/c:oarlock.h",
        "lib/cmake/oarlock/oarlockConfig.cmake": "oarlockConfig.cmake",
        "lib/cmake/oarlock/oarlockConfigVersion.cmake": "oarlockConfigVersion.cmake",
        "lib/pkgconfig/oarlock.pc": "oarlock.pc",
    },
    visibility = ["//visibility:public"],
)
