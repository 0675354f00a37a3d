"""Lets the code that loads a model see each allocation that the model asks for, before it is made."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from layerkit._common.context import context


class Allocator:
    """Makes the weights of the layers that are built in its block. A subclass may also refuse tensors."""

    def __init__(self, make_weight: Callable[..., Any]) -> None:
        self.make_weight = make_weight  # takes the layer, and then `Variable`'s arguments

    def active(self) -> contextlib.AbstractContextManager[None]:
        return context.changed(allocator=self)

    def check_tensor(self, shape: Sequence[int]) -> None:
        """Sees one sample of a tensor that is about to be computed."""

    def check_declared(self, shape: Sequence[int]) -> None:
        """Sees one sample of a tensor that only running the model would compute."""


def check_tensor(shape: Sequence[int]) -> None:
    if context.allocator is not None:
        context.allocator.check_tensor(shape)
