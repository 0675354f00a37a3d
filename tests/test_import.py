"""What keeps `import layerkit` quick. `benchmarks/import_time.py` times it."""

import subprocess
import sys

from tests.support import ROOT


def test_importing_loads_no_package_but_numpy():
    script = "import sys, numpy; before = set(sys.modules); import layerkit; print(*set(sys.modules) - before)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert {name.split(".")[0] for name in loaded} - sys.stdlib_module_names - {"numpy"} == {"layerkit"}


def test_models_are_imported_once_a_config_names_one():
    script = """
import sys, layerkit
assert "layerkit.models" not in sys.modules
print(type(layerkit.layers.deserialize({"class_name": "Sequential", "config": {"layers": []}})).__name__)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split() == ["Sequential"]
