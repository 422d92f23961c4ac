load("//tools:rules.bzl", "COPTS")

# The C++ blocks of each page, joined, are a test.
PAGES = {
    "adding_an_op": "adding-an-op.md",
    "fusion": "fusion.md",
    "gradients": "gradients.md",
    "readme": "//:README.md",
    "serving": "serving.md",
}

[
    genrule(
        name = name + "_code",
        srcs = [page],
        outs = [name + ".cc"],
        cmd = "sed -n '/^```cpp$$/,/^```$$/{/^```/!p}' $< >$@",
    )
    for name, page in (PAGES | {"running_a_model": "running-a-model.md"}).items()
]

[
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        copts = [
            "-O0",
            "-U_FORTIFY_SOURCE",
        ],
        deps = [
            "//kernels/onednn:handler",
            "//tests/harness:main",
        ],
    )
    for name in PAGES
]

genrule(
    name = "guide_model",
    srcs = ["running-a-model.md"],
    outs = ["model.onnxtxt"],
    cmd = "sed -n '/^```onnx$$/,/^```$$/{/^```/!p}' $< >$@",
)

cc_test(
    name = "running_a_model",
    srcs = ["running_a_model.cc"],
    args = ["$(rootpath model.onnxtxt)"],
    data = ["model.onnxtxt"],
    deps = [
        "//:oarlock",
        "//framework/onnx",
    ],
)

sh_test(
    name = "guide_commands",
    srcs = ["guide_commands.sh"],
    data = [
        "model.onnxtxt",
        "running-a-model.md",
        "//tools:oarlock",
    ],
)

cc_library(
    name = "op_table_lib",
    srcs = ["op_table.cc"],
    copts = COPTS,
    deps = [
        "//:oarlock",
        "//framework/paddle",
    ],
)

cc_binary(
    name = "op_table",
    deps = [":op_table_lib"],
)

cc_test(
    name = "op_table_is_current",
    args = ["$(rootpath op-table.md)"],
    data = ["op-table.md"],
    deps = [":op_table_lib"],
)
