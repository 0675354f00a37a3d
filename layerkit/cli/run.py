"""`python -m layerkit run script.py ARGS`: a Keras script, with layerkit in Keras's place."""

import argparse
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from layerkit.dropin import replace_keras


def add_commands(subparsers: Any) -> None:
    summary = "run a Python script in which keras and tensorflow.keras mean layerkit"
    parser = subparsers.add_parser("run", help=summary, description=summary)
    # Unlike REMAINDER, PARSER wants at least the script, and leaves a "--" among its arguments alone.
    parser.add_argument("line", nargs=argparse.PARSER, metavar="script.py", help="the script, and then its arguments")
    parser.set_defaults(run=_run)


def _run(options: argparse.Namespace) -> int:
    script = options.line[0]
    if not os.path.isfile(script):
        raise FileNotFoundError(f"run expects the file of a Python script, and {script!r} is none")
    replace_keras()
    sys.argv = options.line
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(script))
    # As in Python, `__file__` is absolute while `argv[0]` is as typed. `runpy` would make them the same.
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = script = str(Path(script).absolute())
    try:
        exec(compile(Path(script).read_bytes(), script, "exec"), vars(main))
    except Exception as error:  # shown as Python shows it: in full, from the script's first frame
        traceback = error.__traceback__
        while traceback is not None and traceback.tb_frame.f_code.co_filename != script:
            traceback = traceback.tb_next
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        return 1
    return 0
