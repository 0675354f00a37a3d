"""Penalties on weights and activations, which are added to the loss."""

from typing import Any

from layerkit._common.config import Catalog, Configurable

__all__ = ["Regularizer", "get", "serialize", "deserialize"]


class Regularizer(Configurable):
    """A function from a tensor to its penalty. A subclass overrides `__call__`."""

    def __call__(self, x: Any) -> Any:
        return 0.0


_catalog = Catalog("regularizer", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
