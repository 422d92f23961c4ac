"""Installs a group of conda-forge's packages for tools/env, and prints the group's folder.

A group is a file in packages/. Each line has a package's name, and then perhaps its version and
its build. A last word "alone" leaves out what that package depends on. Each group has a folder of
its own, named after its packages, so no group disturbs another.

The work is done by py-rattler, the conda project's own library, which this fetches first. The
usual settings apply: pip's for that wheel, CONDA_CHANNEL_ALIAS or rattler's config.toml for a
mirror of conda-forge, and HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE for both.
"""

from __future__ import annotations

import asyncio
import configparser
import fcntl
import hashlib
import html
import importlib.util
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

RATTLER = "0.30.0"
WHEEL = f"py_rattler-{RATTLER}-cp310-abi3-manylinux2014_x86_64.manylinux_2_17_x86_64.whl"
WHEEL_SHA256 = "01f325df4a174af9f7ebdc286f2c8dcda71f9719d2c3a96c8d6768aa76714a6d"
CHANNEL = "conda-forge"
SECONDS_BETWEEN_REPORTS = 3
TIMEOUT = 180
GROUPS = Path(__file__).with_name("packages")


def say(text: str) -> None:
    print(f"oarlock: {text}", file=sys.stderr, flush=True)


def find_pip(work: Path) -> list[str] | None:
    """The command for this Python's pip, or for that of a new virtual environment."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-E", "-m", "pip"]
    venv = [sys.executable, "-E", "-m", "venv", str(work / "venv")]
    if subprocess.run(venv, capture_output=True, check=False).returncode == 0:
        return [str(work / "venv/bin/python"), "-E", "-m", "pip"]
    return None


def configured_index() -> str | None:
    """The package index that pip's variables or files name."""
    settings = configparser.RawConfigParser()
    home = Path.home()
    user = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    files = [
        "/etc/xdg/pip/pip.conf",
        "/etc/pip.conf",
        home / ".pip/pip.conf",
        user / "pip/pip.conf",
    ]
    settings.read([*map(str, files), os.environ.get("PIP_CONFIG_FILE", "")])
    return (
        os.environ.get("PIP_INDEX_URL")
        or settings.get("install", "index-url", fallback=None)
        or settings.get("global", "index-url", fallback=None)
    )


def download_without_pip(index: str, wheel: Path) -> None:
    parts = urllib.parse.urlsplit(index)
    root = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
    if parts.username:
        user, password = map(urllib.parse.unquote, (parts.username, parts.password or ""))
        passwords.add_password(None, root._replace(path="/").geturl(), user, password)
    opener = urllib.request.build_opener(urllib.request.HTTPBasicAuthHandler(passwords))
    with opener.open(f"{root.geturl().rstrip('/')}/py-rattler/", timeout=TIMEOUT) as page:
        links = re.findall(r"""href=["']([^"'#]*)""", page.read().decode())
        urls = [urllib.parse.urljoin(page.url, html.unescape(link)) for link in links]
    url = next((url for url in urls if urllib.parse.urlsplit(url).path.endswith(WHEEL)), None)
    if url is None:
        raise RuntimeError(f"{root.geturl()} does not have {WHEEL}")
    with opener.open(url, timeout=TIMEOUT) as response:
        wheel.write_bytes(response.read())


def fetch_rattler(folder: Path) -> None:
    """Unpacks py-rattler's wheel, which depends on nothing else, into `folder`."""
    say(f"fetching the installer, py-rattler {RATTLER}")
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        work = Path(name)
        if pip := find_pip(work):
            flags = ["--quiet", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check"]
            command = [*pip, "download", *flags, "--dest", name, f"py-rattler=={RATTLER}"]
            env = {**os.environ, "PIP_REQUIRE_VIRTUALENV": "0"}
            if subprocess.run(command, env=env, stdout=sys.stderr, check=False).returncode != 0:
                raise RuntimeError("pip could not download py-rattler")
        elif index := configured_index():
            download_without_pip(index, work / WHEEL)
        else:
            raise RuntimeError(
                f"{sys.executable} has neither pip nor venv. Install one of them (python3-pip on "
                "Debian and Ubuntu), or set PIP_INDEX_URL to the address of a Python package index."
            )
        if hashlib.sha256((work / WHEEL).read_bytes()).hexdigest() != WHEEL_SHA256:
            raise RuntimeError(f"{WHEEL} has the wrong checksum")
        with zipfile.ZipFile(work / WHEEL) as wheel:
            wheel.extractall(work / "unpacked")
        (work / "unpacked").rename(folder)


def without_unused(records: list[Any], wanted: list[str], alone: set[str]) -> list[Any]:
    """The records that `wanted` reaches, other than through a package in `alone`."""
    unseen = {record.name.normalized: record for record in records}
    names, kept = list(wanted), []
    while names:
        name = names.pop()
        if (record := unseen.pop(name, None)) is not None:
            kept.append(record)
            if name not in alone:
                names += [re.split(r"[^\w.-]", spec)[0] for spec in record.depends]
    return kept


class Progress:
    """Counts what py-rattler reports from its threads."""

    def __init__(self) -> None:
        self.downloaded: dict[int, int] = {}  # Bytes, by operation.
        self.linked: set[int] = set()

    def on_download_progress(self, operation: int, size: int, _total: int | None) -> None:
        self.downloaded[operation] = size

    def on_link_complete(self, operation: int) -> None:
        self.linked.add(operation)

    def __getattr__(self, _event: str) -> Callable[..., int]:
        # What a step's start returns names that step in its later events.
        return lambda operation=0, *_: operation if isinstance(operation, int) else 0


async def install_packages(group: str, lines: list[str], prefix: Path) -> None:
    import rattler

    specs = [line.removesuffix(" alone") for line in lines]
    alone = {line.split()[0] for line in lines if line.endswith(" alone")}
    config = rattler.Config.load_from_default_locations("oarlock")
    client = rattler.Client.from_config(config)
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = f"{alias.rstrip('/')}/{CHANNEL}" if alias else CHANNEL
    solution = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=prefix.parent / "repodata", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    records = without_unused(solution, [spec.split()[0] for spec in specs], alone)

    say(f"{group}: {len(records)} packages, {sum(r.size or 0 for r in records) / 1e6:.0f} MB")
    packages = prefix.parent / "packages"  # The groups share these files through hard links.
    progress = Progress()
    task = asyncio.ensure_future(
        rattler.install(
            records,
            prefix,
            cache_dir=packages,
            client=client,
            reporter=progress,
            execute_link_scripts=False,
        )
    )
    while not (await asyncio.wait([task], timeout=SECONDS_BETWEEN_REPORTS))[0]:
        size = sum(list(progress.downloaded.values())) / 1e6
        say(
            f"{group}: {size:.0f} MB downloaded, {len(progress.linked)} of {len(records)} installed"
        )
    await task

    # The archive ships these texts, which a package does not install by itself.
    for record in prefix.glob("conda-meta/*.json"):
        texts = Path(rattler.PrefixRecord.from_path(record).extracted_package_dir, "info/licenses")
        if texts.is_dir():
            shutil.copytree(texts, prefix / "share/licenses" / record.stem)


def install(group: str, lines: list[str], prefix: Path) -> None:
    start = time.monotonic()
    say(f"installing the {group} packages into {prefix}, once")
    library = prefix.with_name(f"py-rattler-{RATTLER}")
    if not library.exists():
        fetch_rattler(library)
    sys.path.insert(0, str(library))
    if prefix.exists():
        shutil.rmtree(prefix)
    asyncio.run(install_packages(group, lines, prefix))
    # GCC's settings name the prefix, and would split that name at a space.
    for specs in prefix.glob("lib/gcc/*/*/specs") if " " in str(prefix) else ():
        text = specs.read_text().replace(str(prefix), str(prefix).replace(" ", "\\ "))
        specs.unlink()  # It may be a hard link to the package's own file.
        specs.write_text(text)
    # Graphviz's list of fonts cannot be written later from a test's sandbox.
    if (prefix / "bin/fc-cache").exists():
        subprocess.run([prefix / "bin/fc-cache"], capture_output=True, check=False)
    (prefix / ".complete").touch()
    say(f"{group}: ready after {time.monotonic() - start:.0f} s")


def provide(cache: Path, group: str) -> Path:
    """The group's folder. Only a whole installation has `.complete`, and any other starts again."""
    text = (GROUPS / f"{group}.txt").read_text(encoding="utf-8")
    lines = sorted({" ".join(line.partition("#")[0].split()) for line in text.splitlines()} - {""})
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]
    prefix = cache / f"env-{group}-{digest}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "install.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("waiting for another installation")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            install(group, lines, prefix)
        # By this copy, tools/env finds the folder without starting Python.
        (prefix / ".group").write_text(text, encoding="utf-8")
    return prefix


def main(cache: str, group: str) -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"Oarlock's installer needs Python 3.10 or later, and {sys.executable} is older.")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("Oarlock's toolchain needs x86-64 Linux.")
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"):
        if os.environ.get(variable):
            os.environ.setdefault("SSL_CERT_FILE", os.environ[variable])
    # Ctrl-C ends the process at once. The next call reuses the packages that have arrived.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = 0
    try:
        print(os.path.join(cache, provide(Path(cache), group).name), flush=True)
    except Exception as error:  # py-rattler's errors have no base class of their own.
        say(f"cannot install the {group} packages: {error}")
        status = 1
    # py-rattler's threads are still alive, and must not meet an interpreter that is shutting down.
    os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
