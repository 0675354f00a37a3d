"""How many threads this process should run: its cores, its container's quota, and what the environment asks for."""

import importlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from layerkit._common import checks

# Where each version of Linux's control groups is mounted, and the files that hold a group's quota and period.
_VERSION_1 = "sys/fs/cgroup/cpu", ("cpu.cfs_quota_us", "cpu.cfs_period_us")
_VERSION_2 = "sys/fs/cgroup", ("cpu.max",)
_ROOT = Path("/")


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _quotas() -> Iterator[int]:
    """The cores that each control group above this process allows. A container sees its own group as the root."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines() or ["0::/"]:
        controllers, _, group = line.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        (mount, names), own = _VERSION_1 if controllers else _VERSION_2, PurePosixPath(group.lstrip("/"))
        for each in (own, *own.parents):
            numbers = " ".join(_read(_ROOT / mount / each / name) for name in names).split()
            if len(numbers) == 2 and all(map(str.isdecimal, numbers)):  # no limit is written "max" or -1
                yield math.ceil(int(numbers[0]) / int(numbers[1]))


def available_cores() -> int:
    """The cores that this process may run on, or fewer if a container's quota would not keep them busy."""
    if hasattr(os, "sched_getaffinity"):
        return min([len(os.sched_getaffinity(0)), *_quotas()])
    try:
        cores = importlib.import_module("layerkit.backend.native._kernels").usable_cores()
    except ImportError:
        cores = 0
    return cores or os.cpu_count() or 1


def default_threads(rivals: int = 1) -> int:
    """LAYERKIT_NUM_THREADS, or else an equal share of the cores among `rivals` processes, up to OMP_NUM_THREADS."""
    if setting := os.environ.get("LAYERKIT_NUM_THREADS", "").strip():
        return checks.integer("LAYERKIT_NUM_THREADS", int(setting) if setting.isdecimal() else setting)
    share = max(available_cores() // rivals, 1)
    # joblib and job schedulers give each worker its share by this. It may be a list, for nested levels.
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(share, int(limit) or share) if limit.isdecimal() else share
