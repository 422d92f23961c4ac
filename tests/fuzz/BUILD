load("//tools:rules.bzl", "COPTS", "oarlock_library")

oarlock_library(
    name = "input_file",
    hdrs = ["input_file.h"],
    deps = ["//platform"],
)

# They need clang: run them with tests/fuzz/run.
[
    cc_binary(
        name = name,
        srcs = [name + "_fuzzer.cc"],
        copts = COPTS,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [
            ":input_file",
            "//tools/cli",
        ],
    )
    for name in [
        "npy",
        "onnx",
    ]
]
