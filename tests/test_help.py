"""Every public class and function explains its arguments, and has an example that runs."""

import doctest
import functools
import inspect
import re

import numpy as np
import pytest

import layerkit
from layerkit._common.docstrings import Documented, explained_arguments, shares_arguments
from tests.support import require

MODULES = (
    "layers", "ops", "ops.image", "ops.linalg", "ops.nn", "models", "losses", "metrics", "optimizers",
    "optimizers.schedules", "callbacks", "activations", "initializers", "regularizers", "constraints", "random",
    "utils", "applications", "tree", "quantizers", "data", "saving", "preprocessing.image", "preprocessing.sequence",
    "preprocessing.text", "mixed_precision", "dtype_policies",
)  # fmt: skip
MODEL_METHODS = (
    "compile", "fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch", "train_step",
    "compute_loss", "get_layer", "summary", "explain", "profile", "save", "save_weights", "load_weights", "export",
)  # fmt: skip
# What the examples of these names need, beyond the required dependencies.
NEEDS = {
    "PIL": r"img|image_dataset|DirectoryIterator",
    "pandas": r"DataFrameIterator",
    "yaml": r"from_yaml",
    "onnx": r"Model\.export",
    "tensorboardX": r"TensorBoard",
    "huggingface_hub": r"from_pretrained",
    "requests": r"RemoteMonitor",
}
AS_NUMPY = re.compile(r"NumPy's `[\w.]+`")


def public():
    """Each object once, under its first name."""
    found = {}
    for path in MODULES:
        module = functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), layerkit)
        for name in getattr(module, "__all__", ()):
            if callable(value := getattr(module, name)):
                found.setdefault(getattr(value, "__func__", value), (f"{path}.{name}", value))
    return dict(found.values()) | {f"Model.{name}": getattr(layerkit.Model, name) for name in MODEL_METHODS}


PUBLIC = public()


def signature_names(value):
    function = value.__init__ if isinstance(value, type) else value
    if function is object.__init__:
        return []
    stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    parameters = inspect.signature(function).parameters.values()
    return [stars.get(each.kind, "") + each.name for each in parameters if each.name != "self"]


def is_numpys(path):
    text = PUBLIC[path].__doc__ or ""
    return path.startswith("ops.") and AS_NUMPY.search(text) and "\n" not in text.strip()


def case(path):
    builds_a_network = re.match(r"applications\.(?!MobileNet)[A-Z]", path)
    return pytest.param(path, marks=[pytest.mark.slow] if builds_a_network else [])


@pytest.mark.parametrize("path", [case(path) for path in PUBLIC])
def test_help(path, tmp_path, monkeypatch):
    value = PUBLIC[path]
    text = inspect.cleandoc(value.__doc__ or "")
    if is_numpys(path):
        name = AS_NUMPY.search(text)[0].split("`")[1]
        assert functools.reduce(getattr, name.split("."), np)
        return
    assert list(explained_arguments(text)) == signature_names(value)
    if isinstance(value, type) and issubclass(value, layerkit.Layer) and path.startswith("layers."):
        assert "\nShapes:\n" in text
    assert "\nExamples:\n    >>> " in text
    for module, names in NEEDS.items():
        if re.search(names, path):
            require(module)
    monkeypatch.chdir(tmp_path)
    given = {"np": np, "layers": layerkit.layers, "ops": layerkit.ops}
    example = doctest.DocTestParser().get_doctest(text, given, path, None, 0)
    assert any(each.want for each in example.examples), "an example shows a result"
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(report)


def test_a_class_takes_arguments_from_its_bases():
    class Root(Documented):
        """Root.

        Args:
            name: A name.
        """

        __module__ = "layerkit.example"

        def __init__(self, name=None): ...

    class Family(Root):
        """Family.

        Args:
            size: How big,
                in steps.
            rate: How often.
        """

        __module__ = "layerkit.example"

        def __init__(self, size, rate=0, **kwargs): ...

    class Member(Family):
        """Member.

        Examples:
            >>> 1
        """

        __module__ = "layerkit.example"

        def __init__(self, size, **kwargs): ...

    assert inspect.getdoc(Member).splitlines() == [
        "Member.",
        "",
        "Args:",
        "    size: How big,",
        "        in steps.",
        "    **kwargs: The arguments of `Root`, and these.",
        "        `rate`: How often.",
        "",
        "Examples:",
        "    >>> 1",
    ]


def test_a_function_takes_arguments_from_its_sources():
    @shares_arguments({"x": "Shared.", "axis": "Shared.", "unused": "Shared."})
    def function(x, *, axis):
        """Function.

        Args:
            axis: Its own.
        """

    assert function.__doc__ == "Function.\n\nArgs:\n    x: Shared.\n    axis: Its own."
