package(default_visibility = ["//visibility:public"])

exports_files([
    "include/dlpack/dlpack.h",
    "pytest.sh",
])

cc_library(
    name = "base",
    includes = ["include"],
    linkopts = [
        "-L%{prefix}/lib",
        "-Wl,-rpath,%{prefix}/lib",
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
        ("benchmark", ["benchmark/**"], ["benchmark"]),
        ("dlpack", ["dlpack/**"], []),
        ("gflags", ["gflags/**"], ["gflags"]),
        ("gtest", ["gtest/**", "gmock/**"], ["gmock", "gtest"]),
        ("hwy", ["hwy/**"], ["hwy"]),
        ("json", ["nlohmann/**"], []),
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
    hdrs = glob(["include/eigen3/Eigen/**"]),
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

cc_library(
    name = "onnxruntime_headers",
    hdrs = glob(["include/onnxruntime/core/session/*.h"]),
    includes = ["include/onnxruntime/core/session"],
)

cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob([
        "nanobind/ext/robin_map/include/**",
        "nanobind/include/**",
    ]),
    copts = [
        "-fno-strict-aliasing",
        "-w",
    ],
    # Its types stay apart from those of other extensions, which have another C++ runtime.
    defines = ["NB_DOMAIN=oarlock"],
    includes = [
        "nanobind/ext/robin_map/include",
        "nanobind/include",
    ],
    textual_hdrs = glob(["nanobind/src/*"]),
    deps = ["@oarlock_python//:headers"],
)
