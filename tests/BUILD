load("//tools:rules.bzl", "COPTS", "oarlock_library", "oarlock_test")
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
    deps = [
        ":support",
        "//platform:flags",
    ],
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
    timeout = "eternal",  # It takes eight times as long under ASan.
    srcs = glob(["kernels/*.cc"]),
    isas = [
        "avx2",
        "sse41",
    ],
    shard_count = 3,
    deps = [
        ":support",
        "//kernels/tuned",
    ],
)

oarlock_test(
    name = "faults",
    timeout = "long",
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
    name = "threads",
    srcs = ["threads/pool_test.cc"],
    deps = [":support"],
)

# The test is a host that uses OpenMP. The library does not.
cc_test(
    name = "openmp_host",
    srcs = ["threads/openmp_host_test.cc"],
    copts = COPTS + [
        "-O0",
        "-U_FORTIFY_SOURCE",
        "-fopenmp",
    ],
    env = {
        "OMP_THREAD_LIMIT": "2",
        "OMP_NUM_THREADS": "1",
    },
    linkopts = ["-fopenmp"],
    deps = [
        ":support",
        "//tests/harness:main",
    ],
)

oarlock_test(
    name = "resident",
    srcs = ["caches/resident_test.cc"],
    tags = ["no_asan"],
    deps = [":support"],
)

oarlock_test(
    name = "out_of_memory",
    srcs = ["caches/out_of_memory_test.cc"],
    tags = ["no_asan"],
    deps = [
        ":support",
        "//kernels/onednn:handler",
    ],
)

oarlock_library(
    name = "sweeping",
    testonly = True,
    srcs = ["sweep/sweep.cc"],
    hdrs = ["sweep/sweep.h"],
    deps = [":support"],
)

oarlock_test(
    name = "sweep",
    timeout = "long",
    srcs = ["sweep/handlers_test.cc"],
    isas = [
        "avx2",
        "sse41",
    ],
    deps = [":sweeping"],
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
    timeout = "long",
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
    name = "onnx_composites",
    timeout = "long",
    src = "cli/onnx_composites_test.py",
)

cli_test(
    name = "onnx_files",
    src = "cli/onnx_files_test.py",
)

cli_test(
    name = "onnx_forms",
    src = "cli/onnx_forms_test.py",
)

cli_test(
    name = "onnx_quantized",
    src = "cli/onnx_quantized_test.py",
)

cli_test(
    name = "onnx_loops",
    src = "cli/onnx_loops_test.py",
)

oarlock_test(
    name = "shapes",
    timeout = "long",
    srcs = glob(["shapes/*.cc"]),
    isas = ["sse41"],
    deps = [":shapes_support"],
)

oarlock_library(
    name = "shapes_support",
    testonly = True,
    hdrs = ["shapes/support.h"],
    deps = [
        ":support",
        "//framework/onnx",
    ],
)

oarlock_test(
    name = "onnx_import",
    srcs = glob(["onnx/*.cc"]),
    deps = [
        ":support",
        "//framework/onnx",
    ],
)

cli_test(
    name = "onnx_cases",
    src = "cli/onnx_cases_test.py",
)

oarlock_test(
    name = "c_api",
    srcs = ["hosts/c_api_test.cc"],
    deps = ["//tools/hosts/c:functions"],
)

cli_test(
    name = "pictures",
    src = "cli/pictures_test.py",
    graphviz = True,
)

cli_test(
    name = "files",
    src = "cli/files_test.py",
    graphviz = True,
)

cli_test(
    name = "onnx_sequences",
    src = "cli/onnx_sequences_test.py",
)

cli_test(
    name = "input_formats",
    src = "cli/input_formats_test.py",
)

cli_test(
    name = "paddle_files",
    src = "cli/paddle_files_test.py",
)
