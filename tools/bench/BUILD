load("//tools:rules.bzl", "COPTS")

cc_binary(
    name = "eager",
    srcs = ["eager.cc"],
    copts = COPTS,
    deps = [
        "//:oarlock",
        "@conda//:benchmark",
    ],
)
