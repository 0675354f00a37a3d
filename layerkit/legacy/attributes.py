"""Keras's attributes of layers, models, optimizers and metrics that ours do not have."""

from collections.abc import Callable
from typing import Any, NoReturn

from layerkit._common import advice
from layerkit.layers import Layer
from layerkit.layers.base.structures import shapes_of
from layerkit.legacy.modules import LACKING
from layerkit.metrics import Metric
from layerkit.mixed_precision import Policy
from layerkit.models import Model
from layerkit.optimizers import Optimizer

CLASSES = {cls.__name__: cls for cls in (Layer, Model, Optimizer, Metric)}


class _Computed:
    """Like a property, except that a user's subclass can still keep a value of its own under the name."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)


class _Absent:
    def __init__(self, message: str) -> None:
        self._message = message

    def __get__(self, instance: Any, owner: type | None = None) -> NoReturn:
        raise AttributeError(self._message)


def install() -> None:
    added: dict[str, Any] = {
        "Layer.input_shape": _Computed(lambda layer: shapes_of(layer.input)),
        "Layer.output_shape": _Computed(lambda layer: shapes_of(layer.output)),
        "Layer.dtype_policy": _Computed(lambda layer: Policy(layer.dtype)),
        "Optimizer.lr": Optimizer.learning_rate,
    }
    for path, replacement in advice.ATTRIBUTES.items():
        added[path] = _Absent(f"{path} is from an old Keras. Use {replacement}")
    for path in advice.LACKING_ATTRIBUTES:
        added[path] = _Absent(f"{path} {LACKING}")
    for path, value in added.items():
        owner, name = path.split(".")
        if not hasattr(CLASSES[owner], name):
            setattr(CLASSES[owner], name, value)
