import json
from pathlib import Path

from tests.dropin.processes import python
from tests.support import require


def test_a_script_that_uses_tensorflow():
    require("tensorflow")
    result = python("-m", "layerkit", "run", Path(__file__).with_name("with_tensorflow.py"))
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout.splitlines()[-1])
    assert report["ran"] > 20
    assert not report["failures"], "\n".join(f"{name}\n{text}" for name, text in report["failures"].items())
