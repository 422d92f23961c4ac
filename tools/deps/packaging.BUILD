package(default_visibility = ["//visibility:public"])

exports_files(["python.sh"])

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
