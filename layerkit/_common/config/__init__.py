"""Objects to and from plain configs, in Keras 3's form. A config can name only what is registered."""

from layerkit._common.config.catalog import Catalog
from layerkit._common.config.configurable import Configurable, parameters_of
from layerkit._common.config.reader import ConfigReader, deserialize, sharing_objects
from layerkit._common.config.references import ReferringReader, ReferringWriter, copy_by_config
from layerkit._common.config.registry import (
    CustomObjectScope,
    built_in,
    custom_object,
    get_custom_objects,
    is_built_in,
    is_keras_module,
    is_ours,
    register_built_in,
    register_keras_serializable,
    registered_name,
)
from layerkit._common.config.writer import ConfigWriter, one_config, serialize

__all__ = [
    "Catalog", "Configurable", "parameters_of", "ConfigReader", "deserialize", "sharing_objects", "ReferringReader",
    "ReferringWriter", "copy_by_config", "CustomObjectScope", "built_in", "custom_object", "get_custom_objects",
    "is_built_in", "is_keras_module", "register_built_in", "register_keras_serializable", "registered_name",
    "ConfigWriter", "one_config", "serialize", "is_ours",
]  # fmt: skip
