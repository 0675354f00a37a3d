"""`python -m layerkit upgrade OLD.pkl NEW.keras`."""

import argparse
from pathlib import Path
from typing import Any

from layerkit._common.printing import say


def add_commands(subparsers: Any) -> None:
    parser = subparsers.add_parser("upgrade", help="write a model that layerkit's first release pickled as .keras")
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--main", metavar="MODULE", help="the module with the classes that the pickling script defined")
    parser.set_defaults(run=_upgrade)


def _upgrade(options: argparse.Namespace) -> None:
    from layerkit.saving import old_pickles

    if not options.new.endswith(".keras"):
        raise ValueError(f"Expected NEW to end in .keras, got {options.new!r}")
    old_pickles.load(Path(options.old), options.main).save(options.new)
    say(f"Wrote {options.new}")
