"""The base of the layers that treat a mask better than Keras's do, and so can be told not to."""

from typing import Any, ClassVar

from layerkit.autodiff.symbolic import Shape
from layerkit.layers.base.layer import Layer


class MaskAware(Layer):
    """A layer that keeps padding out of its result, or keeps the mask, where Keras's does not.

    Args:
        respect_mask: False treats the input's mask as Keras does, so that padding may change the result.
    """

    _own_arguments: ClassVar[tuple[str, ...]] = ("respect_mask",)

    def __init__(self, *, respect_mask: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.respect_mask = respect_mask

    def _departs_from_keras(self, mask: Any) -> bool:
        """Whether `respect_mask` makes a difference under this mask, of which only the shape may be read."""
        return len(mask.shape) > 1

    def _follows(self, mask: Any) -> bool:
        return mask is not None and self.respect_mask and self._departs_from_keras(mask)

    def _built_shape(self) -> Shape:
        return tuple(next(iter((self._build_shapes or {}).values()), ()) or ())
