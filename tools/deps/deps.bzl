"""External repositories. They point into the groups of packages that tools/env installs."""

def _base(ctx):
    prefix = ctx.getenv("OARLOCK_PREFIX")
    if not prefix:
        fail("OARLOCK_PREFIX is not set: run Bazel through Oarlock's tools/bazel")
    return prefix

def _install(ctx, group):
    """Returns the folder of a group of packages, which it installs if need be."""
    _base(ctx)  # Another base may mean another cache.
    ctx.watch(Label(":packages/%s.txt" % group))
    env = ctx.path(Label("//tools:env"))
    ctx.report_progress("Installing the %s packages" % group)
    if ctx.execute([env, "--with", group, "true"], quiet = False, timeout = 3600).return_code != 0:
        fail("The %s packages could not be installed" % group)
    prefix = ctx.execute([env, "--prefix", group]).stdout.strip()
    ctx.watch(prefix + "/.complete")  # If the folder is deleted, it is installed again.
    return prefix

def _conda_impl(ctx):
    prefix = _base(ctx)
    ctx.symlink(prefix + "/include", "include")
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix, executable = False)
    ctx.template("BUILD", Label(":conda.BUILD"), {"%{prefix}": prefix}, executable = False)

_conda = repository_rule(_conda_impl)

def _extra_impl(ctx):
    prefix = _install(ctx, ctx.attr.group)
    for name, path in ctx.attr.links.items():
        ctx.symlink(prefix + "/" + path, name)
    for name, command in ctx.attr.scripts.items():
        ctx.file(name, "#!/bin/sh\nexec '%s'/bin/%s \"$@\"\n" % (prefix, command))
    if ctx.attr.build_file:
        ctx.template("BUILD", ctx.attr.build_file, {"%{prefix}": prefix}, executable = False)
    else:
        ctx.file("BUILD", "exports_files(%r)\n" % ctx.attr.scripts.keys(), executable = False)

_extra = repository_rule(_extra_impl, attrs = {
    "build_file": attr.label(doc = "Without one, the repository exports its scripts."),
    "group": attr.string(doc = "The name of a file in packages/."),
    "links": attr.string_dict(doc = "Paths in the group's folder, by their names here."),
    "scripts": attr.string_dict(doc = "Commands of the group, by the names of their scripts."),
})

def _python_impl(ctx):
    # Only a Python that the stable ABI of 3.12 does not serve gives its own headers.
    headers = ctx.getenv("OARLOCK_PYTHON_INCLUDE")
    ctx.symlink(headers or _install(ctx, "packaging") + "/include/python3.12", "include")
    stable = "" if headers else '"Py_LIMITED_API=0x030C0000"'
    ctx.file("BUILD", executable = False, content = """
cc_library(name = "headers", hdrs = glob(["include/**/*.h"]), defines = [%s], includes = ["include"], visibility = ["//visibility:public"])
""" % stable)

_python = repository_rule(_python_impl)

def _stub_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_stub = repository_rule(_stub_impl, attrs = {"files": attr.string_dict()})

# buildifier: disable=unnamed-macro
def oarlock_dependencies():
    """Declares @conda, which holds every library that Oarlock links, and Python's headers."""
    _conda(name = "conda")
    _extra(
        name = "conda_benchmark",
        group = "benchmark",
        build_file = Label(":benchmark.BUILD"),
        links = {"include": "include"},
    )
    _extra(name = "conda_graphviz", group = "graphviz", scripts = {"dot": "dot"})
    _extra(
        name = "conda_packaging",
        group = "packaging",
        build_file = Label(":packaging.BUILD"),
        links = {"include": "include", "nanobind": "lib/python3.12/site-packages/nanobind"},
        scripts = {"python.sh": "python -B"},
    )
    _extra(
        name = "conda_python",
        group = "python",
        scripts = {"pytest.sh": "python -B -m pytest -q -p no:cacheprovider"},
    )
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
