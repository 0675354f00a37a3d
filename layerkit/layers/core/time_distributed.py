"""One layer for every step of a sequence."""

from typing import Any

from layerkit import ops
from layerkit._common import nest
from layerkit.autodiff.symbolic import KerasTensor, Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.calling import outside_graphs
from layerkit.layers.base.structures import symbolic_like
from layerkit.layers.base.wrapper import Wrapper
from layerkit.layers.normalization.batch import BatchNormalization

__all__ = ["Wrapper", "TimeDistributed"]


def _folded_shape(shape: Shape) -> Shape:
    if len(shape) < 3:
        raise ValueError(f"expected an input with at least 3 axes, (batch, steps, ...), got shape {shape}")
    return (None if None in shape[:2] else shape[0] * shape[1], *shape[2:])


class TimeDistributed(Wrapper):
    """Applies one layer to each step, in one call, with the steps folded into the batch.

    Args:
        layer: The layer or model, whose weights all the steps share.

    Shapes:
        `(batch, steps, ...)` to `(batch, steps, *what the layer makes of one step)`.

    Examples:
        >>> video = np.ones((1, 10, 8, 8, 3))
        >>> layers.TimeDistributed(layers.Conv2D(4, 3))(video).shape
        (1, 10, 6, 6, 4)
    """

    _passes_types = True
    supports_masking = True

    def _convert(self, value: Any) -> Any:
        return self.layer._convert(value)

    def build(self, input_shape: Any = None) -> None:
        self.layer._prepare((self._fold_symbolic(symbolic_like(input_shape, self.layer.dtype)),), {})

    def _build_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.layer._prepare((self._fold_symbolic(args[0]),), {})  # with the input's own type
        super()._build_for(args, kwargs)

    @staticmethod
    def _fold_symbolic(inputs: Any) -> Any:
        def fold(x: Any) -> KerasTensor:
            folded = KerasTensor((None, *_folded_shape(x.shape)[1:]), x.dtype)
            if x.mask is not None and len(x.mask.shape) > 2:
                folded.mask = KerasTensor((None, *x.mask.shape[2:]), "bool")
            return folded

        return nest.map_leaves(fold, inputs)

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        leading = nest.flatten(inputs)[0].shape[:2]

        def fold(x: Tensor, mask: Any) -> Tensor:
            if mask is not None and mask.shape[:2] != x.shape[:2]:
                raise ValueError(f"expected a mask of shape {x.shape[:2]} for an input of {x.shape}, got {mask.shape}")
            folded = ops.reshape(x.with_mask(None), _folded_shape(x.shape)).annotated(origin=None)
            if mask is not None and mask.ndim > 2:
                folded.mask = ops.reshape(mask, _folded_shape(mask.shape))
            elif mask is not None:  # a mask of steps becomes one of samples, which only statistics care about
                folded.mask = ops.reshape(mask, -1) if self._takes_mask_of_samples(x) else None
            return folded

        def unfold(y: Tensor) -> Tensor:
            logits = y.logits and (y.logits[0], unfold(y.logits[1]))
            result = ops.reshape(y.with_mask(None), (*leading, *y.shape[1:])).annotated(origin=None, logits=logits)
            return result if y.mask is None or y.mask.ndim < 2 else result.with_mask(unfold(y.mask))

        leaves = nest.flatten(inputs)
        masks = [None] * len(leaves) if mask is None else nest.flatten(mask)
        folded = nest.pack_like(inputs, [fold(*pair) for pair in zip(leaves, masks, strict=True)])
        return nest.map_leaves(unfold, self.layer(folded, training=training))

    def _takes_mask_of_samples(self, x: Tensor) -> bool:
        return isinstance(self.layer, BatchNormalization) or (self.layer.supports_masking and x.ndim == 3)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """Where the inner layer leaves no mask, a step is real if anything in it was."""
        mask = nest.flatten(mask)[0]
        return mask if mask is None or mask.ndim <= 2 else ops.any(mask, range(2, mask.ndim))

    def compute_output_spec(self, inputs: Any, **kwargs: Any) -> Any:
        leading = nest.flatten(inputs)[0].shape[:2]

        def unfold(y: KerasTensor) -> KerasTensor:
            result = KerasTensor((*leading, *y.shape[1:]), y.dtype)
            result.mask = None if y.mask is None else unfold(y.mask)
            return result

        with outside_graphs():
            return nest.map_leaves(unfold, self.layer(self._fold_symbolic(inputs)))

    def compute_output_shape(self, input_shape: Any) -> Any:
        outputs = self.compute_output_spec(symbolic_like(input_shape, self.layer.dtype))
        return nest.map_leaves(lambda y: y.shape, outputs)
