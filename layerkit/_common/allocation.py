"""Lets the code that loads a model see each allocation that the model's config asks for, before it is made."""

from collections.abc import Sequence

from layerkit._common.context import context


def check_tensor(shape: Sequence[int]) -> None:
    if context.budget is not None:
        context.budget.check_tensor(shape)
