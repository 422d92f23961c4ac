cc_library(
    name = "benchmark",
    hdrs = glob(["include/benchmark/**"]),
    includes = ["include"],
    linkopts = [
        "-L'%{prefix}/lib'",
        "-Wl,-rpath,'%{prefix}/lib'",
        "-lbenchmark",
    ],
    visibility = ["//visibility:public"],
)
