package(default_visibility = ["//visibility:public"])

exports_files([
    "include/dlpack/dlpack.h",
    "include/onnx/defs/operator_sets.h",
])

cc_library(
    name = "base",
    includes = ["include"],
    linkopts = [
        "-L'%{prefix}/lib'",
        "-Wl,-rpath,'%{prefix}/lib'",
    ],
)

[
    cc_library(
        name = name,
        hdrs = glob(["include/" + pattern for pattern in headers]),
        linkopts = ["-l" + lib for lib in libs],
        deps = [":base"],
    )
    for name, headers, libs in [
        ("dlpack", ["dlpack/**"], []),
        ("gflags", ["gflags/**"], ["gflags"]),
        ("gtest", ["gtest/**", "gmock/**"], ["gmock", "gtest"]),
        ("hwy", ["hwy/**"], ["hwy"]),
        ("json", ["nlohmann/**"], []),
        ("miniz", ["miniz/**"], ["miniz"]),
        ("onednn", ["dnnl*", "oneapi/dnnl/**"], ["dnnl"]),
    ]
]

cc_library(
    name = "absl",
    hdrs = glob(["include/absl/**"]),
    linkopts = [
        "-labsl_city",
        "-labsl_hash",
        "-labsl_strings",
    ],
    deps = [":base"],
)

cc_library(
    name = "eigen",
    hdrs = glob([
        "include/eigen3/Eigen/**",
        "include/eigen3/unsupported/Eigen/FFT",
        "include/eigen3/unsupported/Eigen/src/FFT/**",
    ]),
    includes = ["include/eigen3"],
)

cc_library(
    name = "onnx",
    hdrs = glob([
        "include/google/protobuf/**",
        "include/onnx/**",
        "include/utf8_*.h",
    ]),
    defines = [
        "ONNX_ML=1",
        "ONNX_NAMESPACE=onnx",
    ],
    linkopts = [
        "-lonnx",
        "-lonnx_proto",
        "-lprotobuf",
        "-labsl_log_internal_check_op",
        "-labsl_log_internal_message",
        "-labsl_log_internal_nullguard",
    ],
    deps = [":absl"],
)

# Bazel fetches these repositories, and so installs their packages, only for a target that uses them.
[
    alias(
        name = name,
        actual = "@conda_%s//:%s" % (group, name),
    )
    for group, name in [
        ("benchmark", "benchmark"),
        ("graphviz", "dot"),
        ("packaging", "nanobind"),
        ("packaging", "onnxruntime_headers"),
        ("packaging", "python.sh"),
        ("python", "pytest.sh"),
    ]
]
