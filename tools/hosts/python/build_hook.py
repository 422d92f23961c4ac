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
        subprocess.run(
            [
                "tools/bazel",
                *startup,
                "build",
                f"--symlink_prefix={work}/",
                "//tools/hosts/python:binaries",
            ],
            cwd=self.root,
            env={**os.environ, "OARLOCK_PYTHON_INCLUDE": sysconfig.get_path("include")},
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
        build_data.update(
            pure_python=False, tag=f"{python}-{python}{sys.abiflags}-manylinux_2_28_x86_64"
        )

    def finalize(self, *_: object) -> None:
        self._work.cleanup()
