"""`python -m layerkit check`: the devices, the engines, and whether those on a GPU agree with the CPU."""

import argparse
import warnings
from typing import Any

from layerkit._common.printing import say
from layerkit._version import __version__
from layerkit.backend import devices, dispatch
from layerkit.backend.errors import Faulty


def add_commands(subparsers: Any) -> None:
    parser = subparsers.add_parser("check", help="list the devices and engines, and check the GPU against the CPU")
    parser.set_defaults(run=_check)


def _check(_: argparse.Namespace) -> int:
    from layerkit.backend import gpus, verification

    print(f"layerkit {__version__}")
    try:
        found = gpus.describe()
    except devices.Unavailable as error:
        found = {"gpu": f"absent: {error}"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # the tables say the same
        in_use, engines = devices.device(), dispatch.engines()
    _section(f"Devices ({in_use} is in use)", {"cpu": "available", **found})
    _section("Engines", {name: "absent: " * (not each) + each.detail for name, each in engines.items()})

    results = {}
    for (name, index), report in verification.reports.items():
        left = "".join(f"; leaves {kernel} to the next engine: {why}" for kernel, why in report.declined.items())
        refused = "".join(f"\n{'':10}refused {case}" for case in report.refused)
        results[name] = f"{report.agreed} cases on gpu:{index} agree{left}{refused}"
    faults = {name: f"FAILED: {status.detail}" for name, status in engines.items() if status.is_faulty}
    if isinstance(reason := devices.why_not_gpu(), Faulty):
        faults["matmul"] = f"FAILED: {reason}"
    _section("Check against the CPU", results | faults or {"gpu": "not run, since no GPU is in use"})
    if (forced := dispatch.forced_engine()) is not None:
        dispatch.use(forced)  # raises if it is absent, as a model would
    return 1 if faults else 0


def _section(title: str, rows: dict[str, str]) -> None:
    print(f"\n{title}")
    for name, text in rows.items():
        say(f"  {name:8}{text}")
