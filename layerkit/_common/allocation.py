"""Lets the code that loads a model see each allocation that the model's config asks for, before it is made."""

import threading
from collections.abc import Callable, Sequence
from typing import Any


class _Guard(threading.local):
    make_weight: Callable[..., Any] | None = None  # takes the layer, and then `Variable`'s arguments
    check_size: Callable[[Sequence[int]], None] | None = None


guard = _Guard()


def check_tensor(shape: Sequence[int]) -> None:
    if guard.check_size is not None:
        guard.check_size(shape)
