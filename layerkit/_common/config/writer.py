"""Objects to plain data."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from layerkit._common.config.registry import is_built_in, registered_name, whereabouts
from layerkit._common.context import context
from layerkit._common.nest import dictionaries
from layerkit._common.settings import standardize_dtype

T = TypeVar("T")
Description = dict[str, Any]
SHARED = "shared_object_id"  # marks each place of a layer that appears twice in one config
_PLAIN = frozenset({type(None), bool, int, float, str})


def tagged(kind: str, **config: Any) -> Description:
    return {"class_name": f"__{kind}__", "config": config}


class ConfigWriter:
    """Writes one config. `get_config` takes no arguments, so inside `run` it is the writer that `serialize` uses."""

    def __init__(self) -> None:
        self._numbers: dict[int, tuple[int, Any]] = {}

    def run(self, write: Callable[[], T]) -> T:
        with context.changed(config_writer=self):
            config = write()
        marked = [each for each in dictionaries([config]) if SHARED in each] if self._numbers else []
        uses = Counter(each[SHARED] for each in marked)
        for each in marked:
            if uses[each[SHARED]] == 1:
                del each[SHARED]
        return config

    def write(self, value: Any) -> Any:
        return self.run(lambda: self.plain(value))

    def plain(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, (list, tuple, range)):
            return (tuple if isinstance(value, tuple) else list)(map(self.plain, value))
        if isinstance(value, dict):
            return {key: self.plain(each) for key, each in value.items()}
        if hasattr(value, "get_config") and not isinstance(value, type):
            return self.describe_object(value)
        if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
            return standardize_dtype(value)
        if hasattr(value, "__array__") and not isinstance(value, type):
            return self.describe_array(np.asarray(value))
        if isinstance(value, slice):
            return tagged("slice", **self.plain({"start": value.start, "stop": value.stop, "step": value.step}))
        if value is Ellipsis:
            return tagged("ellipsis")
        if isinstance(value, bytes):
            return tagged("bytes", value=value.decode())
        return self.describe_function(value) if callable(value) else self.describe_other(value)

    def describe_object(self, value: Any) -> Description:
        cls = type(value)
        # A user's `get_config` may leave objects in what it returns.
        config = value.get_config() if is_built_in(value.get_config) else self.plain(value.get_config())
        description = {**whereabouts(cls), "class_name": cls.__name__, "config": config}
        if hasattr(value, "get_build_config"):
            description[SHARED] = self._numbers.setdefault(id(value), (len(self._numbers) + 1, value))[0]
        return description

    def describe_array(self, array: np.ndarray) -> Description:
        values = array.tolist() if array.dtype.kind in "biuf" else self.plain(array.tolist())
        return tagged("numpy", value=values, dtype=standardize_dtype(array.dtype))

    def describe_function(self, function: Any) -> Description:
        name = registered_name(function) if hasattr(function, "__name__") else type(function).__name__
        return {**whereabouts(function), "class_name": "function", "config": name}

    def describe_other(self, value: Any) -> Description:
        raise ValueError(f"Cannot put {value!r} in a config: give its class a get_config method")


def one_config(write: Callable[[], T]) -> T:
    """Calls a function that serializes several objects, as a part of the config that is being written if any is."""
    return write() if context.config_writer is not None else ConfigWriter().run(write)


def serialize(value: Any) -> Any:
    """Plain data that `deserialize` turns back into the value."""
    if type(value) in _PLAIN:
        return value
    return ConfigWriter().write(value) if context.config_writer is None else context.config_writer.plain(value)
