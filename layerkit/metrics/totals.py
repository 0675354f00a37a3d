"""What the built-in metrics share. Their state is float64 sums on the device, which add across ranks."""

from collections.abc import Callable
from typing import Any

from layerkit._common import transaction
from layerkit._common.context import context
from layerkit._common.docstrings import explaining
from layerkit._common.settings import floatx
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import Later
from layerkit.losses.loss import mask_for, same_rank, spread
from layerkit.metrics.metric import Metric
from layerkit.ops.basic.core import as_tensor, floating

ARGUMENTS = {
    "y_true": "The targets, in the shape of the outputs.",
    "y_pred": "The outputs.",
    "axis": "The axis along which each sample's values lie.",
    "k": "How many of the largest outputs count.",
    "from_logits": "Whether the outputs are logits. Beside a loss that takes logits, `compile` sees to that.",
    "ignore_class": "A label whose places are left out. `compile` leaves out the loss's too.",
}


class Totals(Metric):
    __doc__ = explaining("A metric of sums.", ARGUMENTS)

    def _total(self, name: str, shape: tuple[int, ...] = ()) -> Variable:
        return self.add_variable(shape, "zeros", "float64", name=name)

    def _figure(self, value: Array) -> Tensor:
        return Tensor(value.astype(self.dtype if self.dtype.startswith("float") else floatx()))

    def _figure_when_read(self, compute: Callable[..., Array], *totals: Variable) -> Tensor:
        """A number that is seldom looked at, and would cost a GPU launches at each step. No total is overwritten."""
        arrays, dtype = [total.data for total in totals], self.dtype if self.dtype.startswith("float") else floatx()
        figure = Later(lambda: compute(*arrays).astype(dtype), (), dtype)
        return Tensor(figure.values() if context.reads_figures else figure)

    def _compared(self, y_true: Any, y_pred: Any, sample_weight: Any) -> tuple[Array, Array, Array]:
        """Targets, outputs and float64 weights as raw arrays of one shape. What is masked has a weight of zero."""
        outputs = floating(Tensor(as_tensor(y_pred).data))
        targets, outputs = same_rank(as_tensor(y_true, outputs.dtype), outputs)
        if targets.shape != outputs.shape:
            raise ValueError(
                f"The metric {self.name!r} expects targets of the output's shape {outputs.shape}, got {targets.shape}."
                " Class numbers must be made one-hot, as utils.to_categorical does"
            )
        return targets.data, outputs.data, weights_of(outputs, sample_weight, mask_for(outputs, y_pred))

    def _check_columns(self, total: Variable, outputs: Array) -> None:
        if total.shape[-1:] != outputs.shape[-1:]:
            raise ValueError(f"The metric {self.name!r} expects {total.shape[-1]} columns, got shape {outputs.shape}")


def weights_of(values: Tensor, sample_weight: Any, mask: Tensor | None) -> Array:
    """A float64 weight for each of the values."""
    like = Tensor(namespace(values.data).ones(values.shape, "float64"))
    weights = like.data if sample_weight is None else spread(sample_weight, like).data
    return weights if mask is None else weights * spread(mask, like, "the mask").data


def add(total: Variable, amount: Any) -> None:
    transaction.change(total, "storage", namespace(total.data).asarray(total.data + amount))


def ratio(numerator: Array, denominator: Array) -> Array:
    """The quotient of two totals, where 0 / 0 is 0."""
    return numerator / (denominator + (denominator == 0))
