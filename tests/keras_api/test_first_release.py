"""Every public name of the first release is still where it was."""

import importlib
from pathlib import Path

import pytest

from tests.support import require

TEXT = Path(__file__).with_name("first_release_names.txt").read_text()
ROWS = {module: names for module, *names in map(str.split, TEXT.replace("\n ", " ").splitlines()[1:])}


@pytest.mark.parametrize("path", ROWS)
def test_a_module_keeps_its_names(path):
    if path == "layerkit.wrappers":
        require("sklearn")
    exec(f"from {importlib.import_module(path).__name__} import *", namespace := {})
    assert [name for name in ROWS[path] if name not in namespace] == []
