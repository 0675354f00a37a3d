"""Writes the last rows of the table in docs/coming-from-keras.md: `python -m tests.keras_api.absent`."""

import re

from layerkit._common.advice import LACKING_ATTRIBUTES, PAGE
from layerkit.legacy.lookup import keras_names
from tests.keras_api.signatures import is_there
from tests.support import ROOT

FILE = ROOT / PAGE
_ROWS = re.compile(r"(?<=\| \*\*Absent\*\* \| \| \|\n)(?:\|.*\n)*")


def page_text():
    absent = {
        f"In `{f'keras.{module}'.rstrip('.')}`": [name for name in names if not is_there(module, name)]
        for module, names in keras_names().items()
        if module not in ("ops.nn", "ops.numpy")  # they repeat names of `ops`
    }
    rows = [
        f"| {title} | an error that says so | {', '.join(f'`{name}`' for name in names)} |\n"
        for title, names in (absent | {"Methods": LACKING_ATTRIBUTES}).items()
        if names
    ]
    text, count = _ROWS.subn("".join(rows), FILE.read_text("utf-8"))
    assert count == 1
    return text


if __name__ == "__main__":
    FILE.write_text(page_text(), "utf-8")
