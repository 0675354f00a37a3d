"""The native engine on other people's machines: quotas, thread counts, and what is said when it is missing."""

import os
import shutil
import subprocess
import sys
import types

import pytest

from layerkit.backend.native import cores, machine
from tests.support import ROOT, posix_only, require, require_program

V1, V2 = "sys/fs/cgroup/cpu", "sys/fs/cgroup"


@pytest.fixture
def host(monkeypatch, tmp_path):
    """The root folder of a machine with 64 cores."""
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(cores, "_ROOT", tmp_path)
    for name in ("LAYERKIT_NUM_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def version_1(group, quota):
    return {f"{V1}{group}/cpu.cfs_quota_us": f"{quota}\n", f"{V1}{group}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("", {}, 64),
        ("0::/\n", {f"{V2}/cpu.max": "max 100000\n"}, 64),
        ("0::/\n", {f"{V2}/cpu.max": "150000 100000\n"}, 2),
        ("0::/\n", {f"{V2}/cpu.max": "9900000 100000\n"}, 64),
        pytest.param("0::/a/b:c\n", {f"{V2}/a/b:c/cpu.max": "300000 100000\n"}, 3, marks=posix_only("has a colon")),
        ("0::/a/b\n", {f"{V2}/a/b/cpu.max": "800000 100000\n", f"{V2}/a/cpu.max": "20000 10000\n"}, 2),
        ("0::/a\n", {f"{V2}/other/cpu.max": "100000 100000\n"}, 64),
        ("2:cpu,cpuacct:/\n", version_1("", -1), 64),
        ("2:cpu,cpuacct:/docker/1f\n0::/\n", version_1("", 400000), 4),
        ("3:cpuset:/b\n2:cpu:/a\n", version_1("/a", 500000) | version_1("/b", 100000), 5),
    ],
)
def test_quotas(host, groups, files, expected):
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (host / name).parent.mkdir(parents=True, exist_ok=True)
        (host / name).write_text(text)
    assert cores.available_cores() == expected


@pytest.mark.parametrize(
    ("ours", "openmps", "rivals", "expected"),
    [
        *[("", "", 1, 64), ("", "3", 1, 3), ("", " 4,2", 1, 4), ("", "99", 1, 64), ("", "0", 1, 64)],
        *[("", "all", 1, 64), ("5", "3", 1, 5), ("", "", 4, 16), ("", "", 99, 1), ("", "3", 4, 3), ("20", "", 4, 20)],
    ],
)
def test_threads(host, monkeypatch, ours, openmps, rivals, expected):
    monkeypatch.setenv("LAYERKIT_NUM_THREADS", ours)
    monkeypatch.setenv("OMP_NUM_THREADS", openmps)
    assert cores.default_threads(rivals) == expected


@pytest.mark.parametrize(("extensions", "expected"), [(6, 6), (0, 10), (None, 10)])
def test_without_an_affinity_the_extension_counts_the_cores(monkeypatch, extensions, expected):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    extension = None if extensions is None else types.SimpleNamespace(usable_cores=lambda: extensions)
    monkeypatch.setitem(sys.modules, "layerkit.backend.native._kernels", extension)
    assert cores.available_cores() == expected


PINNED = """
import ctypes
ctypes.windll.kernel32.SetProcessAffinityMask(ctypes.c_void_p(-1), ctypes.c_size_t(1))
from layerkit.backend import native
print(native.available_cores())
"""


@pytest.mark.skipif(os.name != "nt" or not machine.extension, reason="needs the native engine on Windows")
def test_the_affinity_of_windows_is_heeded():
    assert subprocess.check_output([sys.executable, "-c", PINNED], cwd=ROOT, text=True).strip() == "1"


WITHOUT_THE_ENGINE = """
import sys, warnings
sys.modules["layerkit.backend.native._kernels"] = None
from layerkit import backend, ops
def count(size, dtype="float32"):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        ops.conv(ops.ones((1, size, 1), dtype), ops.ones((3, 1, 1), dtype))
    print(sum("native engine, is missing" in str(each.message) for each in heard))
with backend.use("matmul"):
    count(3)
count(4, "float64"), count(5), count(6)
"""


def test_the_first_convolution_that_misses_the_engine_says_so():
    command, environment = [sys.executable, "-c", WITHOUT_THE_ENGINE], os.environ | {"LAYERKIT_ENGINE": ""}
    assert subprocess.check_output(command, cwd=ROOT, env=environment, text=True).split() == ["0", "0", "1", "0"]


@posix_only("asks for the system's compiler")
@pytest.mark.parametrize(
    ("setting", "cause", "cure"),
    [
        ({"CC": "no-such-cc"}, "the compiler no-such-cc cannot be run", "GCC or Clang"),
        ({"LAYERKIT_CFLAGS": "-include gone/Python.h"}, "Python.h", "python3-dev"),
    ],
)
def test_a_failed_build_keeps_its_cause(tmp_path, setting, cause, cure):
    require("setuptools"), require_program("cc")
    native = tmp_path / "layerkit/backend/native"
    shutil.copytree(ROOT / "layerkit/backend/native/csrc", native / "csrc")
    command = [sys.executable, ROOT / "setup.py", "build_ext", "--inplace"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | setting, capture_output=True, check=True)
    said = machine.explain_absence(ModuleNotFoundError(), native / "build_error.txt", "linux")
    assert cause in said and cure in said and "--force-reinstall --no-deps --no-cache-dir" in said
    assert "-fno-wrapv" not in said


@pytest.mark.parametrize(
    ("platform", "cause", "cure"),
    [
        ("win32", "python.exe: No module named ziglang", "install the package ziglang"),
        ("win32", "error: the native engine needs a 64-bit platform", "install a 64-bit Python"),
        ("darwin", "xcrun: error: invalid active developer path", "xcode-select --install"),
    ],
)
def test_the_cure_suits_the_system(tmp_path, platform, cause, cure):
    (record := tmp_path / "build_error.txt").write_text(cause)
    said = machine.explain_absence(ModuleNotFoundError(), record, platform)
    assert cause in said and cure in said and "GCC" not in said


# Stands in for the two headers of macOS that Linux lacks. The environment holds the answers of sysctl.
SYSCTL = """
#pragma once
#include <stdlib.h>
#include <string.h>
#define pthread_attr_set_qos_class_np(...)
static int sysctlbyname(const char *name, void *value, size_t *size, void *new, size_t new_size) {
    const char *text = getenv(name);
    if (text && strstr(name, ".name")) strncpy(value, text, *size);
    else if (text) *(int *)value = atoi(text);
    return text ? 0 : -1;
}
"""


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for macOS")
def test_macos_leaves_out_its_efficiency_cores(tmp_path):
    require_program("cc")
    for name in ("pthread/qos.h", "sys/sysctl.h"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(SYSCTL if "sysctl" in name else '#include "sys/sysctl.h"')
    source = ROOT / "layerkit/backend/native/csrc/system_macos.c"
    text = f'#include <stddef.h>\n#define __APPLE__\n#include "{source}"\nint main(void) {{ return usable_cores(); }}'
    subprocess.run(["cc", "-pthread", "-I.", "-xc", "-"], input=text, text=True, cwd=tmp_path, check=True)
    for levels, expected in [
        ({}, 0),
        ({"Standard": 12}, 12),
        ({"Performance": 4, "Efficiency": 6}, 4),
        ({"Super": 6, "Performance": 12}, 18),
        ({"Performance": 8, None: 2}, 8),
    ]:
        answers = {"hw.nperflevels": str(len(levels))} if levels else {}
        for level, (kind, count) in enumerate(levels.items()):
            answers[f"hw.perflevel{level}.logicalcpu"] = str(count)
            answers |= {f"hw.perflevel{level}.name": kind} if kind else {}
        assert subprocess.run([tmp_path / "a.out"], env=answers).returncode == expected, levels
