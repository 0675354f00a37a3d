"""Where a graph begins."""

from collections.abc import Sequence
from typing import Any

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import floatx, policy_name
from layerkit.autodiff.symbolic import KerasTensor, Node
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.structures import as_shape

__all__ = ["Input", "InputLayer"]


class InputLayer(Layer):
    """The layer behind an `Input`.

    Args:
        shape: A sample's shape, without the batch axis. None is a size that may vary.
        batch_size: The number of samples in every batch, or None for any.
        dtype: The type of the data, such as "int32" or "string". None takes the default float type.
        sparse: Only None or False.
        ragged: Only None or False.
        batch_shape: The shape with the batch axis, in place of `shape` and `batch_size`.
        input_tensor: Only None.
        optional: Whether the model may be given None for this input.
        name: The key of this input in a dict of data.

    Shapes:
        `(batch_size, *shape)`.

    Examples:
        >>> layers.InputLayer((28, 28, 1)).output.shape
        (None, 28, 28, 1)
    """

    _passes_types = True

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
        shape, batch_shape = as_shape(shape), as_shape(batch_shape)
        given = [each for each in (shape, batch_shape, self._batch_input_shape) if each is not None]
        if len(given) != 1:
            raise ValueError(f"expected one of shape and batch_shape, got shape={shape}, batch_shape={batch_shape}")
        if not isinstance(given[0], (list, tuple)) or not all(
            size is None or (checks.is_integer(size) and size >= 0) for size in given[0]
        ):
            raise ValueError(f"shape must be a tuple of integers and None, such as (28, 28, 1), got {given[0]!r}")
        self.dtype = policy_name(dtype or floatx()).removeprefix("mixed_")
        self.optional, self.built = optional, True
        tensor = KerasTensor(given[0] if shape is None else (batch_size, *shape), self.dtype, self.name)
        self.batch_shape = tensor.shape
        self._inbound_nodes.append(Node(self, (), {}, tensor))

    def call(self, inputs: Any) -> Any:
        return inputs

    def get_config(self) -> dict[str, Any]:
        config = {"batch_shape": self.batch_shape, "dtype": self.dtype, "sparse": False, "name": self.name}
        return config | {"optional": True} if self.optional else config


@shares_arguments(InputLayer)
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
    """A symbolic tensor to build a model on.

    Args:
        tensor: Only None.

    Examples:
        >>> words = layers.Input((None,), dtype="int32")
        >>> layers.Embedding(1000, 16)(words).shape
        (None, None, 16)
    """
    return InputLayer(shape, batch_size, dtype, sparse, ragged, batch_shape, tensor, optional, name).output
