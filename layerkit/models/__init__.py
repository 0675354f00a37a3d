"""Models."""

from layerkit._common.config import Catalog
from layerkit.models import feature_space  # noqa: F401 (a file may name its classes)
from layerkit.models.cloning import clone_model
from layerkit.models.files import load_model, model_from_json, model_from_yaml, save_model
from layerkit.models.model import Functional, Model
from layerkit.models.sequential import Sequential

__all__ = ["Model", "Functional", "Sequential"]
__all__ += ["clone_model", "load_model", "save_model", "model_from_json", "model_from_yaml"]

_catalog = Catalog("model", globals())
