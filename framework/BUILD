package_group(
    name = "users",
    packages = [
        "//",
        "//framework/...",
        "//kernels/...",
        "//tests/...",
        "//tools/...",
    ],
)
