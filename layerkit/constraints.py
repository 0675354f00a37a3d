"""Limits that the optimizer puts on a weight after each step."""

from typing import Any

from layerkit._common.config import Catalog, Configurable

__all__ = ["Constraint", "get", "serialize", "deserialize"]


class Constraint(Configurable):
    """A function from a weight to the nearest value allowed. A subclass overrides `__call__`."""

    def __call__(self, w: Any) -> Any:
        return w


_catalog = Catalog("constraint", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
