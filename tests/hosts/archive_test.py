"""The relocatable archive, with the system's compiler."""

import os
import re
import tarfile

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
    assert {line.split()[0] for line in listing.splitlines()} == set(declared)


def test_each_dependency_has_its_licence(archive):
    listed = (archive / "share/licenses/README").read_text().splitlines()
    names = {line.split()[0] for line in listed}
    assert names >= {
        "eigen",
        "gflags",
        "libgomp",
        "libhwy",
        "libprotobuf",
        "libstdcxx",
        "onednn",
        "onnx",
    }
    for name in names:
        assert any((archive / "share/licenses" / name).iterdir())
