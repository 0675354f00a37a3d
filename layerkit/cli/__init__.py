"""The command line. Each module here with `add_commands(subparsers)` adds its own commands.

A command sets `run` as its parser's default: a function from the parsed arguments to the exit status, or None for 0.
"""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command. Bad input ends in one message and status 1, with no traceback."""
    parser = argparse.ArgumentParser(prog="python -m layerkit")
    subparsers = parser.add_subparsers(title="commands", dest="command", required=True)
    for found in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{found.name}")
        if hasattr(module, "add_commands"):
            module.add_commands(subparsers)
    options = parser.parse_args(arguments)
    try:
        return options.run(options) or 0
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
