"""External repositories. They point into the toolchain of tools/env and download nothing."""

def _conda_impl(ctx):
    prefix = ctx.getenv("OARLOCK_PREFIX")
    if not prefix:
        fail("OARLOCK_PREFIX is not set: run Bazel through Oarlock's tools/bazel")
    ctx.symlink(prefix + "/include", "include")
    ctx.symlink(prefix + "/lib/python3.12/site-packages/nanobind", "nanobind")
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix, executable = False)
    ctx.file("pytest.sh", "#!/bin/sh\nexec '%s/bin/python' -B -m pytest -q -p no:cacheprovider \"$@\"\n" % prefix)
    ctx.template("BUILD", Label(":conda.BUILD"), {"%{prefix}": prefix}, executable = False)

_conda = repository_rule(_conda_impl)

def _python_impl(ctx):
    headers = ctx.getenv("OARLOCK_PYTHON_INCLUDE") or ctx.getenv("OARLOCK_PREFIX") + "/include/python3.12"
    ctx.symlink(headers, "include")
    ctx.file("BUILD", executable = False, content = """
cc_library(name = "headers", hdrs = glob(["include/**/*.h"]), includes = ["include"], visibility = ["//visibility:public"])
""")

_python = repository_rule(_python_impl)

def _stub_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_stub = repository_rule(_stub_impl, attrs = {"files": attr.string_dict()})

# buildifier: disable=unnamed-macro
def oarlock_dependencies():
    """Declares @conda, which holds every library that Oarlock links, and Python's headers."""
    _conda(name = "conda")
    _python(name = "oarlock_python")

toolchain = module_extension(lambda _: oarlock_dependencies())

# buildifier: disable=unnamed-macro
def oarlock_offline_stubs():
    """Stands in for the repositories that Bazel 7 would download for its own BUILD files."""
    cc_rules = ["cc_library", "cc_toolchain", "cc_toolchain_suite"]
    _stub(name = "rules_cc", files = {
        "cc/BUILD": "",
        "cc/defs.bzl": "".join(["%s = native.%s\n" % (rule, rule) for rule in cc_rules]),
    })
    _stub(name = "bazel_skylib", files = {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n",
    })
    _stub(name = "rules_python", files = {
        "python/BUILD": "",
        "python/defs.bzl": "py_binary = native.py_binary\npy_test = native.py_test\n",
    })

    # Only "bazel query" asks for this one.
    _stub(name = "remote_coverage_tools", files = {
        "BUILD": "".join([
            "filegroup(name = '%s', visibility = ['//visibility:public'])\n" % name
            for name in ["coverage_report_generator", "lcov_merger"]
        ]),
    })
