load("//tools:rules.bzl", "oarlock_library", "oarlock_test")
load(":cli_test.bzl", "cli_test")

oarlock_library(
    name = "support",
    testonly = True,
    srcs = glob(["support/*.cc"]),
    hdrs = glob(["support/*.h"]),
    deps = [
        "//platform:onednn",
        "//tests/harness",
    ],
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
        "//framework/onnx",
        "//kernels/onednn:handler",
    ],
)

oarlock_test(
    name = "kernels",
    timeout = "long",
    srcs = glob(["kernels/*.cc"]),
    isas = [
        "avx2",
        "sse41",
    ],
    deps = [":support"],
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

oarlock_test(
    name = "caches",
    srcs = ["caches/caches_test.cc"],
    isas = ["avx2"],
    deps = [":support"],
)

oarlock_test(
    name = "resident",
    srcs = ["caches/resident_test.cc"],
    tags = ["no_asan"],
    deps = [":support"],
)

oarlock_library(
    name = "random_graph",
    testonly = True,
    srcs = ["random/random_graph.cc"],
    hdrs = ["random/random_graph.h"],
    deps = [":support"],
)

oarlock_test(
    name = "random",
    srcs = ["random/random_graph_test.cc"],
    isas = [
        "avx2",
        "sse41",
    ],
    deps = [":random_graph"],
)

cli_test(
    name = "command_line",
    src = "cli/commands_test.py",
)

cli_test(
    name = "bad_input",
    src = "cli/bad_input_test.py",
)

cli_test(
    name = "onnx_models",
    src = "cli/onnx_models_test.py",
)

cli_test(
    name = "onnx_cases",
    src = "cli/onnx_cases_test.py",
)

oarlock_test(
    name = "c_api",
    srcs = ["hosts/c_api_test.cc"],
    deps = ["//tools/c_api:functions"],
)

cli_test(
    name = "pictures",
    src = "cli/pictures_test.py",
)

cli_test(
    name = "files",
    src = "cli/files_test.py",
)
