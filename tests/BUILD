load("//tools:rules.bzl", "oarlock_library", "oarlock_test")

oarlock_library(
    name = "support",
    testonly = True,
    srcs = glob(["support/*.cc"]),
    hdrs = glob(["support/*.h"]),
    deps = ["//tests/harness"],
)

oarlock_test(
    name = "layout",
    srcs = glob(["layout/*.cc"]),
    deps = [":support"],
)

oarlock_test(
    name = "platform",
    srcs = glob(["platform/*.cc"]),
    deps = [":support"],
)

oarlock_test(
    name = "framework",
    srcs = glob(["framework/*.cc"]),
    isas = [
        "avx2",
        "sse41",
    ],
    deps = [
        ":support",
        "//kernels/onednn:handler",
    ],
)

oarlock_test(
    name = "kernels",
    timeout = "long",
    srcs = glob([
        "kernels/*.cc",
        "kernels/*.h",
    ]),
    isas = [
        "avx2",
        "sse41",
    ],
    deps = [
        ":support",
        "//platform:onednn",
    ],
)

oarlock_test(
    name = "faults",
    srcs = glob(["faults/*.cc"]),
    isas = [
        "avx2",
        "sse41",
    ],
    deps = [":support"],
)

sh_test(
    name = "command_line",
    srcs = ["@conda//:pytest.sh"],
    args = ["tests/cli"],
    data = glob(["cli/*.py"]) + ["//tools:oarlock"],
    env = {"OARLOCK_CLI": "$(rootpath //tools:oarlock)"},
)
