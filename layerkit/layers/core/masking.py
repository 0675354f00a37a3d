"""Masking."""

from typing import Any

from layerkit import ops
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.activation import Pointwise
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.spans import fresh_origin

__all__ = ["Masking"]


class Masking(Pointwise):
    """Marks as padding, and zeros, each step whose features all equal `mask_value`.

    Args:
        mask_value: The value that pads. It may be NaN.

    Shapes:
        `(batch, steps, features)`, which the output keeps. Its mask is `(batch, steps)`.

    Examples:
        >>> y = layers.Masking(-1)(np.array([[[2.0], [4.0], [-1.0]]]))
        >>> layers.GlobalAveragePooling1D()(y).tolist()
        [[3.0]]
    """

    _starts_sequences = True

    def __init__(self, mask_value: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.mask_value = mask_value
        self.input_spec = InputSpec(min_ndim=2)

    def _may_make_masks(self) -> bool:
        return True

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        is_nan = self.mask_value != self.mask_value
        if (values := getattr(inputs, "host", None)) is not None:  # a GPU's mask then needs no reading back
            return ops.convert_to_tensor((values == values if is_nan else values != self.mask_value).any(-1))
        return ops.any(ops.equal(inputs, inputs) if is_nan else ops.not_equal(inputs, self.mask_value), -1)

    def call(self, inputs: Tensor) -> Tensor:
        mask = self.compute_mask(inputs)
        return fresh_origin(ops.where(ops.expand_dims(mask, -1), inputs.with_mask(None), 0), mask)
