"""The rule for relocatable archives."""

load("@conda//:prefix.bzl", "PREFIX")

_PYTHON = "@conda//:python.sh"

_BINARIES = {
    "bin/oarlock": "//tools:oarlock",
    "lib/liboarlock.so": "//tools/hosts/c:liboarlock.so",
    "lib/liboarlock_onnxruntime.so": "//tools/hosts/onnxruntime:liboarlock_onnxruntime.so",
}

def bundle(name, out, files, **kwargs):
    """Packs the CLI, the library, the plugin and `files`, which maps places to labels."""
    files = _BINARIES | files
    native.genrule(
        name = name,
        srcs = files.values(),
        outs = [out],
        cmd = "$(location {}) $(location //tools/dist:bundle.py) '{}' $@ {}".format(
            _PYTHON,
            PREFIX,
            " ".join(["%s=$(location %s)" % pair for pair in files.items()]),
        ),
        tools = ["//tools/dist:bundle.py", _PYTHON],
        **kwargs
    )
