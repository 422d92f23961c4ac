"""Builds the C++ library inside a host's CMake project, with the system's compiler."""

import json
import os
import pathlib
import re
import shutil
import subprocess

import pytest
from conftest import ROOT, Host


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """The example, configured outside the checkout."""
    host = Host(tmp_path_factory.mktemp("acme"))
    shutil.copytree(ROOT / "tools/examples/cmake", host.folder, dirs_exist_ok=True)
    libraries = subprocess.check_output(
        [ROOT / "tools/env", "--prefix", "cmake_host"], text=True
    ).strip()
    host(
        "cmake",
        "-B",
        "build",
        f"-DOARLOCK_DIR={ROOT}",
        f"-DCMAKE_PREFIX_PATH={libraries}",
        # Those libraries need the newer C++ runtime that lies beside them.
        f"-DCMAKE_EXE_LINKER_FLAGS=-L{libraries}/lib -Wl,-rpath,{libraries}/lib",
        # This halves the time of the build, by leaving out the code for newer CPUs.
        "-DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_STATIC",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        timeout=900,
    )
    return host


@pytest.fixture(scope="module")
def built(project):
    project("cmake", "--build", "build", "--parallel", os.cpu_count(), timeout=1800)
    return project


def test_cmake_has_the_sources_that_bazel_has(project):
    compiled = set()
    for entry in json.loads((project.folder / "build/compile_commands.json").read_text()):
        unit = pathlib.Path(entry["file"])
        included = (
            re.findall(r'#include "(.*)"', unit.read_text()) if "Unity" in unit.parts else [unit]
        )
        compiled |= {pathlib.Path(file) for file in included}
    public = "//:oarlock + //framework/onnx + //platform:flags + //tests/harness:main"
    query = [
        ROOT / "tools/bazel",
        "query",
        f'filter("^//.*cc$", kind("source file", deps({public})))',
    ]
    labels = subprocess.check_output(query, cwd=ROOT, text=True).split()
    assert {file for file in compiled if file.is_relative_to(ROOT)} == {
        ROOT / label[2:].replace(":", "/") for label in labels
    }


def test_the_packages_for_cmake_have_the_versions_of_bazels():
    def pins(group):
        lines = (ROOT / f"tools/deps/packages/{group}.txt").read_text().splitlines()
        return {tuple(line.split()[:2]) for line in lines if not line.startswith("#")}

    assert pins("highway") | pins("onnx") <= pins("base")


def test_the_guide_quotes_the_example():
    example = "".join(file.read_text() for file in (ROOT / "tools/examples/cmake").iterdir())
    guide = (ROOT / "docs/hosts/cmake.md").read_text()
    blocks = re.findall(r"^```(?:cmake|cpp|onnx)\n(.*?)^```$", guide, re.S | re.M)
    assert blocks
    for block in blocks:
        assert " ".join(block.split()) in " ".join(example.split())


def test_the_example_runs_its_op_in_a_model_and_toggles_onednn(built):
    # -1 / (1 + e^2) and -1 / (1 + e^-2)
    assert built("build/acme") == "onednn: -0.1192 -0.8808\nnative: -0.1192 -0.8808\n"
    assert "onednn" not in built("build/acme", "--nouse_mkldnn")


@pytest.mark.parametrize("limit", [{}, {"OMP_THREAD_LIMIT": "1"}, {"OMP_MAX_ACTIVE_LEVELS": "0"}])
def test_the_examples_record_passes_whatever_team_openmp_gives(built, limit):
    output = built("build/swiglu_test", "--threads=2", env=os.environ | limit)
    assert "[       OK ] SwiGlu.acme.SwiGlu_0" in output


def test_the_examples_record_is_skipped_under_the_hosts_flag(built):
    assert "[  SKIPPED ] SwiGlu.acme.SwiGlu_0" in built("build/swiglu_test", "--nouse_mkldnn")
