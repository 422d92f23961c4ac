"""Compiles the adapter of tools/hosts/paddle for the installed Paddle, once, and loads it."""

import ctypes
import hashlib
import os
import pathlib
import shlex
import subprocess
import tempfile

import paddle

from ._errors import Error

# Paddle does not promise the signatures of its kernels, so we replace them only in these versions.
TESTED_VERSIONS = ("3.2.2",)

_PACKAGE = pathlib.Path(__file__).parent


def _compile(library: pathlib.Path, unit: str) -> None:
    headers, libraries = paddle.sysconfig.get_include(), paddle.sysconfig.get_lib()
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        built = pathlib.Path(folder, library.name)
        command = [
            *shlex.split(os.environ.get("CXX", "c++")),
            *("-std=c++20", "-O1", "-w", "-shared", "-fPIC", "-DPADDLE_NO_PYTHON"),
            *(f"-I{path}" for path in (_PACKAGE / "include", headers, f"{headers}/third_party")),
            *("-x", "c++", "-", "-o", str(built)),
            *(f"-L{path}" for path in (_PACKAGE / "lib", libraries)),
            *("-loarlock", "-lphi_core", "-lcommon", "-ldl"),
        ]
        try:
            subprocess.run(command, input=unit, text=True, capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Error(
                "oarlock.paddle needs a C++20 compiler, such as GCC 11, as c++ or in CXX: "
                f"{getattr(error, 'stderr', error)}"
            ) from error
        built.replace(library)  # Other processes see all of it or nothing.


def load() -> ctypes.CDLL:
    """Returns the adapter, whose custom ops Paddle now has."""
    sources = ["python/openmp", "paddle/bridge", "paddle/custom_ops"]
    if paddle.__version__ in TESTED_VERSIONS:
        sources += ["paddle/kernels", "paddle/replacement"]
    digest = hashlib.sha256(
        f"{paddle.__version__} {paddle.version.commit} {paddle.version.cuda()}".encode()
    )
    for path in sorted((_PACKAGE / "include").rglob("*.*")):
        digest.update(path.read_bytes())
    cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME") or pathlib.Path.home() / ".cache")
    library = cache / "oarlock" / f"paddle-{digest.hexdigest()[:16]}.so"
    if not library.exists():
        _compile(library, "".join(f'#include "oarlock/tools/hosts/{s}.cc"\n' for s in sources))
    paddle.utils.cpp_extension.load_op_meta_info_and_register_op(str(library))
    return ctypes.CDLL(str(library))
