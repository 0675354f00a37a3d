"""Finds the state that a user's metric keeps in plain attributes, so that it can be reset."""

import collections
import copy
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import nest
from layerkit._common.config import Configurable
from layerkit.autodiff.variable import Variable

_ABSENT = Ellipsis  # for an attribute that is not there, since it survives copying and pickling
_BOOKKEEPING = ("_variables", "_first_values", "_own_state")


class _Picture(NamedTuple):
    """A value, and what was inside it at one time."""

    value: Any
    contents: Any


def _picture(value: Any) -> _Picture:
    if isinstance(value, Variable):
        return _Picture(value, value.data)
    if isinstance(value, dict):
        return _Picture(value, {key: _picture(each) for key, each in value.items()})
    if isinstance(value, (list, tuple, collections.deque)):
        return _Picture(value, [_picture(each) for each in value])
    return _Picture(value, copy.copy(value) if isinstance(value, (np.ndarray, set)) else None)


def _shows(picture: _Picture, value: Any) -> bool:
    contents = picture.contents
    if value is not picture.value or contents is None:
        return value is picture.value
    if isinstance(value, Variable):
        return value.data is contents
    if isinstance(contents, dict):
        return value.keys() == contents.keys() and all(_shows(contents[key], value[key]) for key in value)
    if isinstance(contents, list):
        return len(value) == len(contents) and all(map(_shows, contents, value))
    return value == contents if isinstance(value, set) else value.tobytes() == contents.tobytes()


def _restored(picture: _Picture) -> Any:
    """The value as it was. Containers are new ones, since an earlier result may be the old one."""
    value, contents = picture
    if isinstance(value, Variable):
        return value.assign(contents)
    if not isinstance(contents, (dict, list)):
        return value if contents is None else copy.copy(contents)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_restored, contents))
    fresh = copy.copy(value)
    fresh.clear()
    if isinstance(contents, dict):
        fresh.update({key: _restored(each) for key, each in contents.items()})
    else:
        fresh.extend(map(_restored, contents))
    return fresh


def _is_setup(before: Any, after: Any) -> bool:
    """Whether a change, in an update that built variables, is part of that building: a flag, a size, the variables."""
    if before is None or before is _ABSENT or isinstance(before, bool):
        return True
    leaves = nest.flatten(after)
    return not isinstance(after, Variable) and any(isinstance(each, (Variable, Configurable)) for each in leaves)


class OwnState:
    """The attributes that `update_state` has changed, each as it was before. One that is set elsewhere is a setting."""

    def __init__(self) -> None:
        self._starts: dict[str, _Picture] = {}

    def _unknown(self, metric: Any) -> list[str]:
        return [name for name in vars(metric) if name not in self._starts and name not in _BOOKKEEPING]

    def look_at(self, metric: Any) -> dict[str, _Picture]:
        return {name: _picture(vars(metric)[name]) for name in self._unknown(metric)}

    def note_changes(self, metric: Any, before: dict[str, _Picture], has_built: bool) -> None:
        for name in self._unknown(metric):
            picture, value = before.get(name, _picture(_ABSENT)), vars(metric)[name]
            if not _shows(picture, value) and not (has_built and _is_setup(picture.value, value)):
                self._starts[name] = picture

    def restore(self, metric: Any) -> None:
        for name, picture in self._starts.items():
            if picture.value is _ABSENT:
                vars(metric).pop(name, None)
            else:
                vars(metric)[name] = _restored(picture)
