import re
from xml.etree import ElementTree

import pytest

import layerkit as keras
from layerkit import layers
from tests.support import require_program

AWKWARD = '<b>&amp; "x" \\N }; a -> b 犬'


def branched(name="inner"):
    inner = keras.Sequential([layers.Dense(4, "relu", name=name), layers.Dropout(0.1, name="drop")], name=name)
    x = keras.Input((4,), name="x")
    return keras.Model(x, layers.Add(name="add")([x, inner(x) * 2]))


def connections(path):
    """The edges, between the first lines of the boxes."""
    source = path.read_text("utf-8")
    titles = dict(re.findall(r"(n\d+) \[.*?<b>(.*?)</b>", source))
    return {f"{titles[start]}>{titles[end]}" for start, end in re.findall(r"(n\d+) -> (n\d+)", source)}


@pytest.mark.parametrize(
    ("expand", "expected"),
    [(False, "InputLayer>Sequential Sequential>multiply"), (True, "InputLayer>Dense Dense>Dropout Dropout>multiply")],
)
def test_the_edges_are_the_graph_s(tmp_path, expand, expected):
    keras.utils.plot_model(branched(), tmp_path / "model.dot", expand_nested=expand)
    assert connections(tmp_path / "model.dot") == {"InputLayer>Add", "multiply>Add", *expected.split()}


def test_a_name_stays_text(tmp_path):
    require_program("dot")
    keras.utils.plot_model(branched(AWKWARD), tmp_path / "a.svg", True, True, True, "LR", True, 96, True, True)
    texts = [each.text.replace("\xa0", " ") for each in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")]
    assert texts.count(AWKWARD) == 2
    assert {"relu", "(None, 4)", "float32", "trainable"} < set(texts)


def test_refusals(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="built"):
        keras.utils.plot_model(keras.Sequential([layers.Dense(1)]), tmp_path / "a.dot")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ImportError, match="apt install graphviz"):
        keras.utils.plot_model(branched(), tmp_path / "a.png")
    assert not list(tmp_path.iterdir())
