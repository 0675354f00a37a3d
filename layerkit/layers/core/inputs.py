"""Where a graph begins."""

from collections.abc import Sequence
from typing import Any

from layerkit._common import checks
from layerkit._common.settings import compute_dtype
from layerkit.autodiff.symbolic import KerasTensor, Node
from layerkit.layers.base.layer import Layer

__all__ = ["Input", "InputLayer"]


class InputLayer(Layer):
    """The layer behind an `Input`."""

    def __init__(
        self,
        shape: Sequence[int | None] | None = None,
        batch_size: int | None = None,
        dtype: Any = None,
        sparse: bool | None = None,
        ragged: bool | None = None,
        batch_shape: Sequence[int | None] | None = None,
        input_tensor: Any = None,
        optional: bool = False,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, batch_size=batch_size, **kwargs)
        checks.unsupported(sparse=sparse, ragged=ragged, input_tensor=input_tensor)
        given = [each for each in (shape, batch_shape, self._batch_input_shape) if each is not None]
        if len(given) != 1:
            raise ValueError(f"expected one of shape and batch_shape, got shape={shape}, batch_shape={batch_shape}")
        if not isinstance(given[0], (list, tuple)) or not all(
            size is None or (checks.is_integer(size) and size >= 0) for size in given[0]
        ):
            raise ValueError(f"shape must be a tuple of integers and None, such as (28, 28, 1), got {given[0]!r}")
        self.dtype, self.optional, self.built = compute_dtype(dtype), optional, True
        tensor = KerasTensor(given[0] if shape is None else (batch_size, *shape), self.dtype, self.name)
        self.batch_shape = tensor.shape
        self._inbound_nodes.append(Node(self, (), {}, tensor))

    def call(self, inputs: Any) -> Any:
        return inputs

    def get_config(self) -> dict[str, Any]:
        config = {"batch_shape": self.batch_shape, "dtype": self.dtype, "sparse": False, "name": self.name}
        return config | {"optional": True} if self.optional else config


def Input(
    shape: Sequence[int | None] | None = None,
    batch_size: int | None = None,
    dtype: Any = None,
    sparse: bool | None = None,
    ragged: bool | None = None,
    batch_shape: Sequence[int | None] | None = None,
    name: str | None = None,
    tensor: Any = None,
    optional: bool = False,
) -> KerasTensor:
    """A symbolic tensor to build a model on. `shape` leaves out the batch axis; None is a size that may vary."""
    return InputLayer(shape, batch_size, dtype, sparse, ragged, batch_shape, tensor, optional, name).output
