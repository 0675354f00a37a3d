"""The manual's Python blocks run as written, in order. Pages that download data or need a GPU are left out."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT

PAGES = [
    "README",
    *(f"docs/{name}" for name in ("convolution", "sentences", "engines", "training", "ops", "layers", "compile")),
]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_on_a_page_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / f"{page}.md").read_text("utf-8"), re.DOTALL)
    assert blocks
    done = subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
