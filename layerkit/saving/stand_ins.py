"""Reads a pickle into plain records of what it would have made. Only arrays and Python's own containers are made."""

import functools
import pickle
from collections.abc import Iterator
from typing import IO, Any, ClassVar

_HARMLESS = {
    "builtins": "set frozenset slice range complex bytearray Ellipsis",
    "_codecs": "encode",
    "collections": "OrderedDict",
    "numpy": "dtype ndarray float32 float64 int32 int64 bool",
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "types": "SimpleNamespace",
}


class StandIn:
    """An object that a pickle describes. Its class stands for the class or function that the pickle names."""

    module: ClassVar[str]
    path: ClassVar[str]  # the name within the module
    args: tuple[Any, ...]
    state: Any

    def __new__(cls, *args: Any) -> "StandIn":
        self = super().__new__(cls)
        self.args, self.state = args, {}
        return self

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __getitem__(self, attribute: str) -> Any:
        return self.state[attribute]

    def has(self, attribute: str) -> bool:
        return isinstance(self.state, dict) and attribute in self.state

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.module.startswith("layerkit.")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = {"__builtin__": "builtins"}.get(module, module)  # as protocol 2 spells it
        return super().find_class(module, name) if name in _HARMLESS.get(module, "").split() else _class(module, name)


@functools.cache
def _class(module: str, path: str) -> type[StandIn]:
    return type(path, (StandIn,), {"module": module, "path": path})


def read(file: IO[bytes]) -> Any:
    try:
        return _Unpickler(file).load()
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"it is not a whole pickle of the kind that pickle.dump writes ({error})") from None


def among(value: Any) -> Iterator[StandIn]:
    """The stand-ins at any depth of lists, tuples and dicts, in the order in which those hold them."""
    if isinstance(value, StandIn):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from among(each)
