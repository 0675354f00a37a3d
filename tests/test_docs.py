"""The Python blocks of the README and of every page of the manual run as written, in order."""

import os
import re
import runpy
import subprocess
import sys

import pytest

from tests.support import ROOT, require, require_program

NEEDS = {
    "distribution": ["mpi4py"],
    "pretrained": ["huggingface_hub", "safetensors"],
    "first-model": ["huggingface_hub", "safetensors", "PIL", "matplotlib", "onnx", "onnxruntime"],
    "tools": ["matplotlib", "tensorboardX", "sklearn"],
}


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if code_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_code_on_a_page_runs(page, tmp_path):
    for module in NEEDS.get(page.stem, []):
        require(module)
    if page.stem == "tools":
        require_program("dot")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))}
    command = [sys.executable, "-c", code_of(page)]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_table_of_environment_variables_has_those_that_are_read():
    sources = [*ROOT.glob("layerkit/**/*.py"), ROOT / "setup.py", ROOT / "tests/support.py"]
    lines = [line for path in sources for line in path.read_text("utf-8").splitlines()]
    reading = "\n".join(line for line in lines if re.search(r"os\.(getenv|environ(\.get|\[))", line))
    page = (ROOT / "docs/environment.md").read_text("utf-8")
    first_cells = "\n".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(re.findall(r'"([A-Z][A-Z\d_]+)"', reading))


def test_the_pictures_are_what_their_script_draws():
    for name, source in runpy.run_path(str(ROOT / "docs/images/geometry.py"))["pictures"]().items():
        assert (ROOT / "docs/images" / name).read_text() == source
