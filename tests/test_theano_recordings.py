"""The values and gradients recorded from Theano."""

import os
import subprocess
import sys

from tests.support import ROOT, shared


def test_every_recording_is_matched(engine):
    environment = {**os.environ, "LAYERKIT_ENGINE": engine, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, shared("reference/check_theano_ops.py")]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "272 passed, 0 failed" in result.stdout
