"""A Hatch hook that has Bazel build the wheel's binaries for the running Python."""

import os
import pathlib
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# One module serves all these Pythons. It is built with the toolchain's headers of Python 3.12.
_HAS_STABLE_ABI = sys.version_info >= (3, 12) and not sysconfig.get_config_var("Py_GIL_DISABLED")


def _remove(path: pathlib.Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


class BuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._work = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        work = pathlib.Path(self._work.name)
        # A checkout that Bazel has built in reuses its output tree, which has objects that the disk
        # cache lacks. After a header changes, the tree keeps the objects that could include it and
        # do not, whereas their keys in the disk cache change. Any other checkout gets a temporary
        # tree, so that no server and no output stay behind.
        built_before = pathlib.Path(self.root, "bazel-out").exists()
        startup = [] if built_before else ["--batch", f"--output_base={work}/output"]
        own_headers = {"OARLOCK_PYTHON_INCLUDE": sysconfig.get_path("include")}
        subprocess.run(
            [
                "tools/bazel",
                *startup,
                "build",
                f"--symlink_prefix={work}/",
                "//tools/hosts/python:binaries",
            ],
            cwd=self.root,
            env={**os.environ, **({} if _HAS_STABLE_ABI else own_headers)},
            check=True,
        )
        with tarfile.open(work / "bin/tools/hosts/python/binaries.tar") as archive:
            archive.extractall(work, filter="data")
        python = f"cp{sys.version_info.major}{sys.version_info.minor}"
        if version == "editable":
            # An editable install imports from the checkout, so the binaries must go there.
            package = pathlib.Path(self.root, "tools/hosts/python/oarlock")
            for built in (work / "oarlock").iterdir():
                _remove(package / built.name)
                shutil.move(built, package)
        else:
            build_data["force_include"][str(work / "oarlock")] = "oarlock"
        abi = "cp312-abi3" if _HAS_STABLE_ABI else f"{python}-{python}{sys.abiflags}"
        build_data.update(pure_python=False, tag=f"{abi}-manylinux_2_28_x86_64")

    def finalize(self, *_: object) -> None:
        self._work.cleanup()
