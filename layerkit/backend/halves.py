"""Halves that are held as the float32 of the same values. Most are widened again at once, and then never exist."""

from typing import Any

from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Later, ready
from layerkit.backend.pending import apply

HALVES = ("float16", "bfloat16")


class Rounded(Later):
    """Stands for float32 values, which may be pending, in a half-precision type."""

    def __init__(self, x: Any, half: str) -> None:
        wide = self.wide = apply(f"round_{half}", x)
        super().__init__(lambda: ready(wide).astype(half), x.shape, half)


def widened(x: Any) -> Array:
    return x.wide if type(x) is Rounded else ready(x).astype("float32")
