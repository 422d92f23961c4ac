load("//tools:rules.bzl", "COPTS", "oarlock_library")

oarlock_library(
    name = "support",
    hdrs = [
        "input_file.h",
        "run_model.h",
    ],
    deps = ["//tools/cli"],
)

# They need clang: run them with tests/fuzz/run.
[
    cc_binary(
        name = name,
        srcs = [name + "_fuzzer.cc"],
        copts = COPTS,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = [":support"],
    )
    for name in [
        "npy",
        "onnx",
        "paddle",
    ]
]
