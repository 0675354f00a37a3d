"""What happens to one batch of arrays: a plan takes it if there is one, and otherwise the model's own step."""

from typing import Any

import numpy as np

from layerkit._common import nest, transaction
from layerkit.data.source import Batch
from layerkit.models.training import planned_step
from layerkit.models.training.logs import LazyLogs
from layerkit.models.training.steps import Stepper
from layerkit.ops.basic.core import convert_to_numpy


def train(model: Stepper, batch: Batch) -> LazyLogs:
    try:
        if not model._is_eager() and planned_step.take(model, batch):
            return model._metric_tensors
        with transaction.Transaction(), np.errstate(all="ignore"):
            logs = model.train_step(model._tensors(batch))
    except FloatingPointError as error:
        raise FloatingPointError(f"{error}. {_likely_cause(model, batch)}") from None
    return lambda: logs


def test(model: Stepper, batch: Batch) -> LazyLogs:
    with np.errstate(all="ignore"):
        logs = model.test_step(model._tensors(batch))
    return lambda: logs


def predict(model: Stepper, x: Any) -> Any:
    if not model._is_eager() and (outputs := model._planner.predict(model, x)) is not None:
        return outputs
    outputs = model.predict_step(model._tensors((x, None, None)))
    return nest.map_leaves(lambda y: None if y is None else convert_to_numpy(y), outputs)


def _likely_cause(model: Stepper, batch: Batch) -> str:
    """Why a step on this batch was not finite."""
    for what, part in zip(("inputs", "targets", "sample weights"), batch, strict=True):
        for array in nest.flatten(part):
            if array is not None and array.dtype.kind == "f" and not np.isfinite(array).all():
                return f"The batch's {what} contain NaN or infinity."
    for variable in model.weights:
        if not np.isfinite(variable.on_host()).all():
            return f"The weight {variable.path!r} contained NaN or infinity before this step."
    return (
        "The data is finite, so the learning rate is probably too high, the inputs need scaling,"
        " or the loss takes a logarithm, root or quotient of zero."
    )
