"""Models."""

from layerkit._common.config import Catalog
from layerkit.models.model import Functional, Model
from layerkit.models.sequential import Sequential

__all__ = ["Model", "Functional", "Sequential"]

_catalog = Catalog("model", globals())
