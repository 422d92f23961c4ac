"""Tests that pip and other Bazel workspaces can use the last commit from a git URL."""

import pathlib
import shutil
import sys

import pytest

HOUR = 3600
BUILD = 'cc_binary(name = "example", srcs = ["example.cc"], deps = ["@oarlock"])'
# Bazel's built-in module depends on these, and would download them unless they are stubbed.
STUBS = """apple_support buildozer protobuf rules_cc rules_java rules_license rules_proto
    rules_python zlib"""


@pytest.fixture
def bazel(host):
    def run(*arguments):
        return host(
            host.root / "tools/bazel",
            "--batch",
            f"--output_base={host.folder}-output",
            *arguments,
            timeout=HOUR,
        )

    host.example("README.md", "cpp", "example.cc")
    host.write("BUILD", BUILD)
    host.example("docs/hosts/bazel.md", "bazelrc", ".bazelrc")
    return run


def from_the_docs(host, language, name):
    path = host.example("docs/hosts/bazel.md", language, name)
    commit = host("git", "-C", host.root, "rev-parse", "HEAD").strip()
    path.write_text(path.read_text().replace("URL", host.root.as_uri()).replace("COMMIT", commit))


def test_pip(host):
    host(sys.executable, "-m", "venv", "clean")
    host("clean/bin/pip", "install", f"git+{host.root.as_uri()}", timeout=HOUR)
    assert "verify: ok" in host("clean/bin/oarlock", "run", "--verify")
    host.check_install("clean/bin/python")


def test_workspace(host, bazel):
    from_the_docs(host, "starlark title=WORKSPACE", "WORKSPACE")
    bazel("run", "--noenable_bzlmod", "//:example")


def test_module(host, bazel):
    from_the_docs(host, "starlark title=MODULE.bazel", "MODULE.bazel")
    for name in STUBS.split():
        host.write(f"stubs/{name}/MODULE.bazel", f'module(name = "{name}")')
        host.write(f"stubs/{name}/BUILD", "")
    rules = ["cc_library", "cc_toolchain", "cc_toolchain_suite"]
    host.write("stubs/rules_cc/cc/BUILD", "")
    host.write("stubs/rules_cc/cc/defs.bzl", "".join(f"{rule} = native.{rule}\n" for rule in rules))
    prefix = pathlib.Path(host(host.root / "tools/env", "--prefix", "bazel").strip())
    shutil.copytree(
        next(prefix.glob("share/bazel/install/*/platforms")), host.folder / "stubs/platforms"
    )
    host.write(
        "stubs/platforms/MODULE.bazel",
        'module(name = "platforms")\n'
        'use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")',
    )
    overrides = [
        f"--override_module={path.name}={path}" for path in (host.folder / "stubs").iterdir()
    ]
    bazel("run", "--noenable_workspace", "--lockfile_mode=off", *overrides, "//:example")
