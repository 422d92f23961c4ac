"""Packs binaries with the libraries that they need, so that they run anywhere with glibc 2.28.

A host may have loaded another libstdc++, protobuf or oneDNN. So the bundled libraries get new file
names, and all of their symbols are renamed too, because the loader unifies some symbols across a
process whichever file they come from.
"""

import argparse
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile

# Libraries with these prefixes come from the host's system, and are not bundled.
SYSTEM = ("ld-linux", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread.", "librt.")
# The system's libgcc is used, since a process must have only one unwinder. manylinux_2_28 promises
# its symbols up to this version of GCC. A library that needs later symbols, but not the unwinder,
# gets a private copy.
LIBGCC, NEWEST_LIBGCC = "libgcc_s.so.1", 7
LINKER_SYMBOLS = {"_init", "_fini", "_end", "_edata", "__bss_start"}
# These packages are compiled into the binaries, so their licences are needed too.
COMPILED_IN = {"dlpack", "eigen", "nanobind", "nlohmann_json", "onnxruntime-cpp"}
PRIVATE = pathlib.Path("lib/oarlock")
# This script runs on the Python of the "packaging" group, whose prefix also has patchelf and the
# hosts' headers.
PACKAGING = pathlib.Path(sys.prefix)


def rename_versions(binary: pathlib.Path, prefixes: list[str]) -> None:
    """Puts the symbol versions of the bundled GCC runtime in lower case.

    Tools such as auditwheel would take them for demands on the system's runtime. A version's stored
    hash can stay, since the loader compares it only with the one in the library that defines it.
    """
    version = re.compile(rf"(?<=\0)({'|'.join(prefixes)})_[0-9.]+(?=\0)".encode())
    binary.write_bytes(version.sub(lambda found: found[0].lower(), binary.read_bytes()))


class Bundle:
    """A folder of binaries and their libraries, taken from the toolchain at `prefix`."""
    def __init__(self, prefix: pathlib.Path, root: pathlib.Path) -> None:
        self.prefix = prefix
        self.root = root
        self.binaries: list[pathlib.Path] = []
        self.libraries: dict[str, pathlib.Path] = {}  # The keys are the original names.

    def tool(self, name: str, *arguments: object) -> str:
        prefix = PACKAGING if name == "patchelf" else self.prefix
        return subprocess.check_output([prefix / "bin" / name, *map(str, arguments)], text=True)

    def needed(self, binary: pathlib.Path) -> list[str]:
        return self.tool("patchelf", "--print-needed", binary).split()

    def add(self, source: pathlib.Path, place: pathlib.Path) -> None:
        """Copies a file into the bundle. A binary is stripped, and brings its libraries along."""
        target = self.root / place
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target)
        with target.open("rb") as file:
            if file.read(4) != b"\x7fELF":
                return
        target.chmod(0o755)
        self.tool("x86_64-conda-linux-gnu-strip", "--strip-unneeded", target)
        self.binaries.append(target)
        for name in self.private_needs(target):
            if name not in self.libraries:
                place = PRIVATE / f"liboarlock-{name.removeprefix('lib')}"
                self.libraries[name] = self.root / place
                self.add(self.prefix / "lib" / name, place)

    def private_needs(self, binary: pathlib.Path) -> list[str]:
        """Returns the libraries that must be bundled for a binary."""
        names = [name for name in self.needed(binary) if not name.startswith((*SYSTEM, "liboarlock"))]
        imports = self.tool("x86_64-conda-linux-gnu-nm", "-DP", "--undefined-only", binary)
        if all(int(major) <= NEWEST_LIBGCC for major in re.findall(r"@GCC_(\d+)", imports)):
            return names
        if "_Unwind_" in imports:
            raise SystemExit(f"{binary.name} needs a later {LIBGCC} than GCC {NEWEST_LIBGCC}'s")
        return [*names, LIBGCC]

    def symbols(self, library: pathlib.Path) -> set[str]:
        listing = self.tool("x86_64-conda-linux-gnu-nm", "-DP", "--defined-only", library)
        rows = (line.split() for line in listing.splitlines())
        return {row[0].split("@")[0] for row in rows if row[1] != "A"} - LINKER_SYMBOLS

    def isolate(self) -> None:
        """Renames the bundled libraries and their symbols, and points every binary at them."""
        symbols = {name: self.symbols(path) for name, path in self.libraries.items()}
        for binary in self.binaries:
            needs = self.private_needs(binary)
            own_libgcc = LIBGCC in needs or binary == self.libraries.get(LIBGCC)
            private = set().union(*(s for name, s in symbols.items() if name != LIBGCC or own_libgcc))
            with tempfile.NamedTemporaryFile("w") as names:
                names.writelines(f"{name} {name}.oarlock\n" for name in sorted(private))
                names.flush()
                self.tool("patchelf", "--rename-dynamic-symbols", names.name, binary)
            folders = (os.path.relpath(self.root / f, binary.parent) for f in ("lib", PRIVATE))
            self.tool("patchelf", "--force-rpath", "--set-rpath", ":".join(f"$ORIGIN/{f}" for f in folders), binary)
            for name in sorted(self.libraries.keys() & needs):
                self.tool("patchelf", "--replace-needed", name, self.libraries[name].name, binary)
            rename_versions(binary, ["GLIBCXX", "CXXABI", *(["GCC"] if own_libgcc else [])])
        for path in self.libraries.values():
            self.tool("patchelf", "--set-soname", path.name, path)

    def add_licences(self) -> None:
        """Copies the licence of each package that is bundled or compiled in."""
        files = {f"lib/{(self.prefix / 'lib' / name).resolve().name}" for name in self.libraries}
        lines = []
        records = [*self.prefix.glob("conda-meta/*.json"), *PACKAGING.glob("conda-meta/*.json")]
        for record in sorted(records, key=lambda record: record.name):
            package, prefix = json.loads(record.read_text()), record.parents[1]
            bundled = prefix == self.prefix and not files.isdisjoint(package["files"])
            if not bundled and package["name"] not in COMPILED_IN:
                continue
            lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
            texts = prefix / "share/licenses"
            target = self.root / "share/licenses" / package["name"]
            if package["license"].startswith("GPL-3.0"):
                # GCC's runtime comes with the exception alone, and binutils with the GPL's text.
                shutil.copytree(texts / "gcc", target)
                shutil.copy(next(texts.glob("binutils_impl*/COPYING3")), target)
            else:
                shutil.copytree(texts / record.stem, target)
        (self.root / "share/licenses/README").write_text("".join(lines))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Removes the builder's user and group from a member of the archive."""
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=pathlib.Path, help="of the toolchain")
    parser.add_argument("archive", help="a .tar or .tar.gz, which gets one folder, oarlock")
    parser.add_argument("files", nargs="+", metavar="PLACE=FILE")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bundle = Bundle(arguments.prefix, pathlib.Path(folder) / "oarlock")
        for place, source in (pair.split("=", 1) for pair in arguments.files):
            bundle.add(pathlib.Path(source), pathlib.Path(place))
        bundle.isolate()
        bundle.add_licences()
        name = arguments.archive
        with tarfile.open(name, "w:gz", compresslevel=6) if name.endswith(".gz") else tarfile.open(name, "w") as archive:
            archive.add(bundle.root, "oarlock", filter=anonymous)


if __name__ == "__main__":
    main()
