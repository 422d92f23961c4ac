# The C++ blocks of each page, joined, are a test.
PAGES = {
    "adding_an_op": "adding-an-op.md",
    "fusion": "fusion.md",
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
