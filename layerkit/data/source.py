"""What the training loop needs of its data."""

from collections.abc import Iterator
from typing import Any

# (x, y, sample_weight): each an array or a structure of arrays, and the last two may be None.
Batch = tuple[Any, Any, Any]


class Source:
    """Batches of host arrays, an epoch at a time."""

    steps: int | None = None  # in an epoch, if that is known
    whole: Batch | None = None  # all the data, if it is in memory and can be checked before training

    def epoch(self, number: int, shuffle_key: tuple[int, int] | None = None, first_step: int = 0) -> Iterator[Batch]:
        """One epoch's batches from `first_step` on. `shuffle_key`, a seed and a count, alone decides their order."""
        raise NotImplementedError

    def close(self) -> None:
        """Stops whatever works in the background."""


def unpack_x_y_sample_weight(data: Any) -> Batch:
    """`(x, y, sample_weight)` from what `train_step` gets: x alone, or a tuple of one to three."""
    parts = tuple(data) if isinstance(data, (tuple, list)) else (data,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"Expected x, (x,), (x, y) or (x, y, sample_weight), got {len(parts)} items")
    x, y, sample_weight = (*parts, None, None)[:3]
    return x, y, sample_weight


def pack_x_y_sample_weight(x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """The inverse of `unpack_x_y_sample_weight`."""
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    return (x,) if isinstance(x, (tuple, list)) else x
