"""Tests the relocatable archive with the system's compiler."""

import os
import re
import tarfile
import tomllib

import pytest

GLIBC = re.compile(r"lib(c|dl|gcc_s|m|pthread|rt)\.so")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with tarfile.open(os.environ["OARLOCK_ARCHIVE"]) as file:
        file.extractall(folder, filter="data")
    return folder / "oarlock"


def test_the_example_builds_with_cmake(host, archive):
    host.example("docs/hosts/c.md", "c", "example.c")
    host.example("docs/hosts/c.md", "cmake", "CMakeLists.txt")
    host("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={archive}")
    host("cmake", "--build", "build")
    assert host("build/example", env={}) == "-8 27\n0 27\n"


def test_the_example_builds_with_pkg_config_as_strict_c99(host, archive):
    source = host.example("docs/hosts/c.md", "c", "example.c")
    env = {**os.environ, "PKG_CONFIG_PATH": str(archive / "lib/pkgconfig")}
    flags = host("pkg-config", "--cflags", "--libs", "oarlock", env=env).split()
    host("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", source, *flags)
    assert host("./a.out", env={}) == "-8 27\n0 27\n"


def test_the_command_runs(host, archive):
    assert "verify: ok" in host(archive / "bin/oarlock", "run", "--verify", env={})


def test_nothing_but_glibc_comes_from_outside(host, archive):
    for binary in [archive / "bin/oarlock", *archive.rglob("*.so*")]:
        for name, path in re.findall(r"(\S+) => (\S+)", host("ldd", binary)):
            assert GLIBC.match(name) or path.startswith(str(archive)), (binary, name, path)
        for paths in re.findall(r"R(?:UN)?PATH.*\[(.*)\]", host("readelf", "-d", binary)):
            assert all(path.startswith("$ORIGIN") for path in paths.split(":")), binary


def test_the_library_exports_its_header_and_nothing_else(host, archive):
    declared = re.findall(
        r"^\w.*\b(oarlock_\w+)\(", (archive / "include/oarlock.h").read_text(), re.M
    )
    listing = host("nm", "-DP", "--defined-only", archive / "lib/liboarlock.so")
    of_op_libraries = {"oarlock_op_library_entry"}
    assert {line.split()[0] for line in listing.splitlines()} == set(declared) - of_op_libraries


def test_each_dependency_has_its_licence(archive):
    listed = (archive / "share/licenses/README").read_text().splitlines()
    names = {line.split()[0] for line in listed}
    assert names >= {
        "eigen",
        "gflags",
        "libhwy",
        "libonnx",
        "libprotobuf",
        "libstdcxx",
        "miniz",
        "onednn",
    }
    for name in names:
        assert any((archive / "share/licenses" / name).iterdir())


def test_there_is_no_openmp(archive):
    assert not list(archive.rglob("*omp.so*"))


def test_the_systems_libraries_may_be_those_of_manylinux_2_28(host, archive):
    newest = {"GCC": (7, 0, 0), "GLIBC": (2, 28)}
    seen = set()
    for binary in [archive / "bin/oarlock", *archive.rglob("*.so*")]:
        needs = host("objdump", "-p", binary).partition("Version References:")[2]
        for part in filter(GLIBC.match, needs.split("required from ")):
            for family, version in re.findall(r"\b(GCC|GLIBC)_([\d.]+)", part):
                assert tuple(map(int, version.split("."))) <= newest[family], (binary, version)
                seen.add(family)
    assert seen == newest.keys()


@pytest.mark.parametrize(
    "wanted, found",
    [
        ("", True),
        ("0.1", True),
        ("1.0.0 EXACT", True),
        ("0.1...1.0", True),
        ("1.0...<2", True),
        ("0.1...<1.0", False),
        ("0.1...0.9", False),
        ("1.1...2", False),
        ("2", False),
    ],
)
def test_cmake_finds_only_the_versions_asked_for(host, archive, wanted, found):
    host.write(
        "CMakeLists.txt",
        f"""cmake_minimum_required(VERSION 3.19)
        project(example NONE)
        find_package(oarlock {wanted} QUIET)
        message("found=${{oarlock_FOUND}}")""",
    )
    assert f"found={found:d}" in host("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={archive}")


def test_the_versions_agree(host, archive):
    version = tomllib.loads((host.root / "pyproject.toml").read_text())["project"]["version"]
    assert host(archive / "bin/oarlock", "--version") == f"oarlock {version}\n"
    assert f"Version: {version}\n" in (archive / "lib/pkgconfig/oarlock.pc").read_text()
    cmake = (archive / "lib/cmake/oarlock/oarlockConfigVersion.cmake").read_text()
    assert f"(PACKAGE_VERSION {version})" in cmake


OPENMP_HOST = r"""#include <oarlock.h>
#include <stdio.h>

enum { N = 256 };

#include "pool.c"

static int wrong(const oarlock_context* context) {
  float a[N * N], y[N * N] = {0};
  int64_t shape[] = {N, N};
  for (int i = 0; i < N * N; ++i) a[i] = 1;
  const DLTensor x = {a, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape}, inputs[] = {x, x};
  const DLTensor output = {y, x.device, 2, x.dtype, shape};
  int count = oarlock_call_into(context, "matmul", NULL, inputs, 2, &output);
  for (int i = 0; i < N * N; ++i) count += y[i] != N;
  return count;
}

int main(void) {
  const oarlock_attribute threads = {sizeof threads, "threads", OARLOCK_INT, .integer = 2};
  oarlock_context *own, *shared;
  if (oarlock_context_create(&threads, &own)) return 1;
  if (oarlock_context_create_with_pool(NULL, &pool, &shared)) return 1;
  int count = wrong(own) + wrong(shared);
#pragma omp parallel num_threads(2) reduction(+ : count)
  count += wrong(own) + wrong(shared);
  printf("%d wrong\n", count);
}"""


@pytest.mark.parametrize("env", [{}, {"OMP_THREAD_LIMIT": "1"}, {"OMP_MAX_ACTIVE_LEVELS": "0"}])
def test_a_hosts_openmp_changes_no_result(host, archive, env):
    host.example("docs/hosts/c.md", "c title=pool.c", "pool.c")
    places = [f"-I{archive}/include", f"-L{archive}/lib", f"-Wl,-rpath,{archive}/lib"]
    host("cc", "-fopenmp", host.write("host.c", OPENMP_HOST), *places, "-loarlock")
    assert host("./a.out", env=env) == "0 wrong\n"
