"""Checks, without running it, that a wheel's engine is there and will load on the oldest system that its tag names."""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import abi3info
import lief

NATIVE = "layerkit/backend/native"
STABLE_ABI = {symbol.name for symbol, each in (abi3info.FUNCTIONS | abi3info.DATAS).items() if each.added.minor <= 11}

Findings = Iterator[tuple[str, object, object]]  # what was looked at, what is expected, and what was found


def python_findings(imported: set[str], exported: set[str]) -> Findings:
    yield "exports", {"PyInit__kernels"}, exported
    yield "it imports from Python", True, "PyModule_Create2" in imported
    yield "names that nothing but Python can supply, outside 3.11's stable ABI", set(), imported - STABLE_ABI


def macos_findings(binary: lief.MachO.Binary, tag: str) -> Findings:
    _, major, minor, processor = tag.split("_", 3)
    yield "processor", processor, binary.header.cpu_type.name.lower()
    oldest = binary.build_version.minos if binary.has_build_version else binary.version_min.version
    yield "minimum version", [int(major), int(minor), 0], list(oldest)
    system = "/usr/lib/libSystem.B.dylib"
    loaded = {each.name for each in binary.libraries if each.command != lief.MachO.LoadCommand.TYPE.ID_DYLIB}
    yield "libraries", {system}, loaded
    if processor == "arm64":  # which runs nothing unsigned
        yield "it is signed", True, binary.has_code_signature
    # The linker leaves any name that it cannot find, even a misspelt one, to be looked up at run time.
    unbound = {each.symbol.name[1:] for each in binary.bindings if not (each.library and each.library.name == system)}
    yield from python_findings(
        unbound, {each.name[1:] for each in binary.exported_symbols} - {"_mh_dylib_header", "__dso_handle"}
    )


def windows_findings(binary: lief.PE.Binary) -> Findings:
    yield "processor", "AMD64", binary.header.machine.name
    imports = {each.name.lower(): {entry.name for entry in each.entries} for each in binary.imports}
    others = {name for name in imports if not name.startswith("api-ms-win-crt-")}
    yield "libraries beside the C runtime", {"kernel32.dll", "python3.dll"}, others
    yield from python_findings(imports.get("python3.dll", set()), {each.name for each in binary.exported_functions})


def linux_findings(binary: lief.ELF.Binary, tag: str, wheel: Path) -> Findings:
    yield "processor", tag.split("_", 3)[3], binary.header.machine_type.name.lower()
    names = {each.name for each in binary.dynamic_symbols if not each.shndx}
    if tag.startswith("manylinux"):
        report = json.loads(subprocess.check_output([sys.executable, "-m", "auditwheel", "show", "--json", wheel]))
        yield "auditwheel's tag", tag, report["overall_tag"]
    else:
        yield "libraries", ["libc.so"], list(binary.libraries)
    python = {name for name in names if re.match("_?Py", name)}
    yield from python_findings(python, {each.name for each in binary.exported_functions})


def findings(wheel: Path) -> Findings:
    *_, python, abi, tag = wheel.stem.split("-")
    yield "tags", ("cp311", "abi3"), (python, abi)
    engine = f"{NATIVE}/_kernels" + (".pyd" if tag.startswith("win") else ".abi3.so")
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        if (record := f"{NATIVE}/build_error.txt") in archive.namelist():
            sys.exit(f"{wheel.name}: the engine did not compile: {archive.read(record).decode()}")
        yield "engines", [engine], [name for name in archive.namelist() if name.endswith((".so", ".pyd"))]
        binary = lief.parse(archive.extract(engine, folder))
    if tag.startswith("macosx"):
        yield from macos_findings(binary, tag)
    elif tag.startswith("win"):
        yield from windows_findings(binary)
    else:
        yield from linux_findings(binary, tag, wheel)


if __name__ == "__main__":
    lief.logging.disable()
    path = Path(sys.argv[1])
    for what, expected, found in findings(path):
        if found != expected:
            sys.exit(f"{path.name}: {what}: expected {expected}, found {found}")
    print(f"{path.name}: {path.stat().st_size >> 10} KB, checked")
