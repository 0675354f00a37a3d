"""Masking."""

from typing import Any

from layerkit import ops
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.activation import Pointwise
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import bare, made_from, moved, spread, values_of
from layerkit.layers.base.spans import fresh_origin

__all__ = ["Masking"]


class Masking(Pointwise, MaskAware):
    """Marks as padding, and zeros, each step whose features all equal `mask_value`. What was padding stays so.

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
        found = self._differs(bare(inputs))
        earlier = moved(mask, (*range(len(found.shape)), None), found.shape) if self._follows(mask) else None
        if earlier is None:
            return found
        return made_from(values_of(found) & spread(values_of(earlier), found.shape), earlier)

    def _differs(self, inputs: Any) -> Any:
        is_nan = self.mask_value != self.mask_value
        if (values := getattr(inputs, "host", None)) is not None:  # a GPU's mask then needs no reading back
            return ops.convert_to_tensor((values == values if is_nan else values != self.mask_value).any(-1))
        return ops.any(ops.equal(inputs, inputs) if is_nan else ops.not_equal(inputs, self.mask_value), -1)

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        mask = self.compute_mask(inputs, mask)
        return fresh_origin(ops.where(ops.expand_dims(mask, -1), bare(inputs), 0), mask)
