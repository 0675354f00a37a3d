"""`replace_keras` changes a process for good, so each test of it has a process of its own."""

import os
import subprocess
import sys

from tests.support import ROOT

# Makes the installed packages look absent, as they are for most users.
WITHOUT_PEERS = """
import importlib.machinery
_find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = lambda name, *args, **kwargs: (
    None if name in ("keras", "tensorflow") else _find(name, *args, **kwargs)
)
"""


def python(*arguments, cwd=ROOT):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)


def passes(code):
    result = python("-c", code)
    assert result.returncode == 0, result.stderr
