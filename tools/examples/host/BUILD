cc_library(
    name = "lrn",
    srcs = ["lrn.cc"],
    hdrs = ["lrn.h"],
    deps = [
        "@oarlock",
        "@oarlock//kernels/onednn:handler",
    ],
    alwayslink = True,  # It registers itself.
)

cc_binary(
    name = "acme",
    srcs = ["main.cc"],
    deps = [
        ":lrn",
        "@conda//:gflags",
        "@oarlock//platform:flags",
    ],
)

cc_test(
    name = "lrn_test",
    srcs = ["lrn_test.cc"],
    deps = [
        ":lrn",
        "@oarlock//tests/harness:main",
    ],
)

sh_test(
    name = "flag_test",
    srcs = ["flag_test.sh"],
    data = [":acme"],
)
