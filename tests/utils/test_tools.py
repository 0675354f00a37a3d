"""What surrounds a model: notebooks, other libraries' arrays, and extras that are not installed."""

import sys

import numpy as np
import pytest

import layerkit as keras
from tests.data.helpers import X, linear_model
from tests.support import ROOT, require, require_program


def as_shown(cell):
    """A cell's printed lines, once each carriage return has let its text overwrite the line."""
    lines = []
    for line in "".join(output.get("text", "") for output in cell.outputs).split("\n"):
        shown = ""
        for part in line.split("\r"):
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return list(filter(None, lines))


def test_a_notebook(tmp_path):
    require("matplotlib")
    require("ipykernel")
    require_program("dot")
    cells = [
        f"import sys; sys.path.insert(0, {str(ROOT)!r})\nfrom tests.data.helpers import *\n"
        "model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, name='<b>x')])\nmodel.summary()",
        "model.compile('sgd', 'mse')\nhistory = model.fit(X, Y, epochs=2)",
        "history.plot()",
        "history.plot()\npass",
        "keras.utils.plot_model(model)",
    ]
    version = require("nbformat").v4
    notebook = version.new_notebook(cells=[version.new_code_cell(cell) for cell in cells])
    require("nbclient").NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    summary, fit, *pictures = notebook.cells
    assert as_shown(summary)[3].startswith("<b>x (Dense)")
    assert [line[:13] for line in as_shown(fit)] == ["Epoch 1/2 1/1", "Epoch 2/2 1/1"]
    assert {output.name for output in summary.outputs + fit.outputs} == {"stdout"}
    for cell in pictures:
        assert sum("image/png" in output.get("data", ()) for output in cell.outputs) == 1


def test_progbar(capsys):
    bar = keras.utils.Progbar(4, stateful_metrics=["rate"])
    bar.update(1, [("loss", 4.0), ("rate", 1.0)])
    bar.add(3, [("loss", keras.ops.zeros(())), ("rate", 2.0)])
    (line,) = capsys.readouterr().out.splitlines()
    assert "4/4" in line and line.endswith("loss: 1.0000 - rate: 2.0000")


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_dlpack_with_numpy():
    np.testing.assert_array_equal(np.from_dlpack(keras.ops.convert_to_tensor(OnlyDLPack(X)).T), X.T, strict=True)
    model = linear_model()
    np.testing.assert_array_equal(model.predict(OnlyDLPack(X), verbose=0), model.predict(X, verbose=0))


def test_dlpack_with_pytorch_leaves_the_tensor_as_it_was():
    variable = keras.Variable(X)
    np.testing.assert_array_equal(require("torch").from_dlpack(variable).mul_(2), X * 2)
    np.testing.assert_array_equal(variable, X)


@pytest.mark.parametrize(
    ("module", "extra", "use"),
    [
        ("PIL.Image", "images", lambda: keras.utils.image_dataset_from_directory(".")),
        ("sklearn", "sklearn", lambda: keras.wrappers.SKLearnClassifier),
        ("tensorboardX", "tensorboard", keras.callbacks.TensorBoard),
        ("matplotlib.pyplot", "plot", keras.callbacks.History().plot),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install 'layerkit\[{extra}\]'"):
        use()
    assert f"\n{extra} =" in (ROOT / "setup.cfg").read_text()
