"""Writes docs/keras-coverage.md: `python -m tests.keras_api.coverage`. Run it after adding one of Keras's names."""

from layerkit.legacy.lookup import keras_names
from layerkit.legacy.old_names import LACKING_ATTRIBUTES
from tests.keras_api.differences import DIFFERENCES
from tests.keras_api.signatures import is_there
from tests.support import ROOT

PAGE = ROOT / "docs" / "keras-coverage.md"
TEMPLATE = """\
# What is there of Keras

Every public name of Keras 3.16, and whether layerkit has it. Asking for one that is absent raises an error that says
so. [Coming from Keras](coming-from-keras.md) has the differences in behaviour, and the names of Keras 1 and 2.
`python -m tests.keras_api.coverage` writes this page from the lists that the tests hold against Keras.

## Names

| Module | There | Absent |
|---|---|---|
{names}

`ops.nn` and `ops.numpy` hold names of `ops`, as in Keras. Also absent are the methods for JAX's stateless style
and for quantization, such as {methods}.

## Signatures

Everything above takes Keras's arguments, with its defaults and in its order, except as listed here. The options that
all optimizers share, from `weight_decay` to `name`, are taken by keyword only.

| Where | Difference | Why |
|---|---|---|
{signatures}
"""
KINDS = {"+": "also takes", "-": "does not take", "=": "another default for", "@": "another position for"}


def _code(names):
    return ", ".join(f"`{name}`" for name in names)


def _in_words(arguments):
    by_kind = {words: [each.strip(sign) for each in arguments.split() if sign in each] for sign, words in KINDS.items()}
    return "; ".join(f"{words} {_code(names)}" for words, names in by_kind.items() if names)


def page_text():
    rows = []
    for module, names in keras_names().items():
        there, absent = ([name for name in names if is_there(module, name) == wanted] for wanted in (True, False))
        if module not in ("ops.nn", "ops.numpy"):
            rows.append(f"| `{module or 'keras'}` | {_code(there)} | {_code(absent)} |")
    signatures = [f"| {_code(paths.split())} | {_in_words(names)} | {why} |" for paths, names, why in DIFFERENCES]
    return TEMPLATE.format(names="\n".join(rows), methods=_code(LACKING_ATTRIBUTES), signatures="\n".join(signatures))


if __name__ == "__main__":
    PAGE.write_text(page_text())
