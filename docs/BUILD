load("//tools:rules.bzl", "COPTS")

# The C++ blocks of each page, joined, are a test.
PAGES = {
    "adding_an_op": "adding-an-op.md",
    "fusion": "fusion.md",
    "gradients": "gradients.md",
    "readme": "//:README.md",
}

[
    genrule(
        name = name + "_code",
        srcs = [page],
        outs = [name + ".cc"],
        cmd = "sed -n '/^```cpp$$/,/^```$$/{/^```/!p}' $< >$@",
    )
    for name, page in PAGES.items()
]

[
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        deps = [
            "//kernels/onednn:handler",
            "//tests/harness:main",
        ],
    )
    for name in PAGES
]

cc_library(
    name = "op_table_lib",
    srcs = ["op_table.cc"],
    copts = COPTS,
    deps = [
        "//:oarlock",
        "//framework/onnx",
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
