"""What a file holds, whatever its layout."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

FORMAT_VERSION = 1
FORMAT_KEY = "layerkit_format_version"
STATE_KEY = "layerkit_state"
KERAS_VERSION = "3.16.0"  # the release whose conventions our files follow
TOP_LEVEL = "top_level_model_weights"


class Damaged(ValueError):
    """Bytes that cannot be read or fail their checksum. This is always an error, whatever part they belong to."""


@contextlib.contextmanager
def reporting_malformed(what: str) -> Iterator[None]:
    """Code that follows a config fails in many ways when the config is wrong. To the caller they are all one."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ArithmeticError, AssertionError, RecursionError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else f"{type(error).__name__}: {error}"
        raise ValueError(f"{what} is malformed ({problem})") from error
    except MemoryError as error:
        raise ValueError(f"{what} needs more memory than there is ({error})") from error


class StoredArray(NamedTuple):
    """An array that has not been read yet."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[], np.ndarray]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class StoredLayer(NamedTuple):
    name: str | None
    arrays: list[StoredArray]


@dataclass
class Writer:
    """The Keras that wrote a file or a config, as far as is known."""

    generation: int = 3
    version: str | None = None
    backend: str | None = None
    is_backend_recorded: bool = False  # as opposed to inferred

    @property
    def release(self) -> tuple[int, ...] | None:
        return release_of(self.version)


@dataclass
class Contents:
    """An open file. The weights are in `layers` if its layout pairs them by position, and otherwise in `tree`."""

    kind: str
    writer: Writer = field(default_factory=Writer)
    format_version: int | None = None  # None unless layerkit wrote it
    config: dict[str, Any] | None = None
    training_config: str | dict[str, Any] | None = None  # as text until it is needed: a bad one costs only a warning
    layers: list[StoredLayer] | None = None
    top_level: list[StoredArray] = field(default_factory=list)
    tree: dict[str, StoredLayer] = field(default_factory=dict)
    optimizer: list[StoredArray] = field(default_factory=list)
    optimizer_problem: str | None = None  # why its arrays could not be listed
    state: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, StoredArray] = field(default_factory=dict)  # the tables that `bulk` has set aside
    assets: dict[str, Callable[[], bytes]] = field(default_factory=dict)

    @property
    def is_architecture_only(self) -> bool:
        return self.kind.startswith("architecture")

    def arrays(self) -> list[StoredArray]:
        """The model's arrays, without the optimizer's."""
        groups = self.tree.values() if self.layers is None else self.layers
        return [array for group in groups for array in group.arrays] + self.top_level


def release_of(version: Any) -> tuple[int, ...] | None:
    """(2, 2, 4) for "2.2.4-tf"."""
    match = re.match(r"(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?", version) if isinstance(version, str) else None
    return tuple(int(part or 0) for part in match.groups()) if match else None


def check_format_version(version: Any) -> int | None:
    if version is None:
        return None
    if not re.fullmatch(r"\d{1,18}", str(version)) or int(version) > FORMAT_VERSION:
        raise ValueError(
            f"it has layerkit format version {version}, and this release reads up to version {FORMAT_VERSION}."
            " Upgrade layerkit to open it"
        )
    return int(version)
