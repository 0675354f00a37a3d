import numpy as np
import pytest

import layerkit as lk
from layerkit.cli import main
from tests.saving.models import subclassed
from tests.saving.test_old_files import recording
from tests.support import require


@pytest.mark.parametrize(
    "file, expected",
    [
        ("0.3.3/merge.json", ["Keras 0.x", "not recorded", "      LSTM"]),
        ("0.3.3/graph_weights.h5", ["Graph weights", "param_0  (3, 3)  float32"]),
        ("1.2.2/recurrent.h5", ["Keras 1.2.2 on theano (going by", "Bidirectional", "(5, 3)"]),
        ("2.22.0/trained.keras", ["Keras 2.22.0", "12 values in 4 arrays", "optimizer's state"]),
    ],
)
def test_inspect(file, expected, old_files, capsys):
    assert main(["inspect", str(old_files / file)]) == 0
    printed = capsys.readouterr().out
    assert [each for each in expected if each not in printed] == []


def test_inspect_needs_no_custom_objects(tmp_path, capsys):
    subclassed(lk)[0].save(tmp_path / "m.keras")
    assert main(["inspect", str(tmp_path / "m.keras")]) == 0
    assert "layerkit, format version 1\n\nLayers\n  Net" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["new.keras", "new.h5", "new.onnx"])
@pytest.mark.parametrize("sources", [["image_th.h5"], ["image_th_weights.h5", "--architecture", "image_th.json"]])
def test_convert(sources, name, old_files, tmp_path, monkeypatch):
    runtime = require("onnxruntime") if name.endswith("onnx") else None
    monkeypatch.chdir(old_files / "1.2.2")
    assert main(["convert", sources[0], str(tmp_path / name), *sources[1:], "--source-backend", "theano"]) == 0
    x, recorded = recording(old_files / "1.2.2/image_th.h5")
    if runtime:
        session = runtime.InferenceSession(tmp_path / name)
        (y,) = session.run(None, {session.get_inputs()[0].name: x})
    else:
        y = lk.models.load_model(tmp_path / name).predict(x, verbose=0)
    np.testing.assert_allclose(y, recorded["y"], atol=2e-5)


@pytest.mark.parametrize(
    "arguments", [["inspect", "empty"], ["convert", "empty", "m.h5"], ["convert", "empty", "m.pt"]]
)
def test_bad_input_is_one_line(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    assert main(arguments) == 1
    assert capsys.readouterr().err.count("\n") == 1
