exports_files(["README.md"])

# The library with its built-in ops: eager calls, programs and sessions.
cc_library(
    name = "oarlock",
    visibility = ["//visibility:public"],
    deps = [
        "//framework/ops",
        "//framework/passes",
        "//framework/runtime",
        "//kernels:builtins",
    ],
)
