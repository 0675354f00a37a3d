"""A holder for a script's settings."""

import json
from collections.abc import Iterator, MutableMapping
from typing import Any

from layerkit._common.names import suggest


class Config(MutableMapping[str, Any]):
    """A dict whose entries are attributes too, and that can be frozen.

    Args:
        **kwargs: The first entries.

    Examples:
        >>> from layerkit import utils
        >>> (config := utils.Config(rate=0.1)).seed = 7
        >>> config.to_json()
        '{"rate": 0.1, "seed": 7}'
    """

    _entries: dict[str, Any]
    frozen: bool

    def __init__(self, **kwargs: Any) -> None:
        vars(self).update(_entries=kwargs, frozen=False)

    def freeze(self) -> None:
        """Makes every change an error."""
        vars(self)["frozen"] = True

    def unfreeze(self) -> None:
        vars(self)["frozen"] = False

    def as_dict(self) -> dict[str, Any]:
        return dict(self._entries)

    def to_json(self) -> str:
        return json.dumps(self._entries)

    def _changeable(self, name: str) -> dict[str, Any]:
        if self.frozen:
            raise ValueError(f"Cannot change {name!r}: the config is frozen. Call unfreeze() first")
        return self._entries

    def __getitem__(self, name: str) -> Any:
        return self._entries[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self._changeable(name)[name] = value

    def __delitem__(self, name: str) -> None:
        del self._changeable(name)[name]

    def __getattr__(self, name: str) -> Any:
        if name not in (entries := vars(self).get("_entries", {})):
            raise AttributeError(f"The config has no {name!r}. {suggest(name, entries)}")
        return entries[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(f"{name!r} is an attribute of Config itself. Write config[{name!r}] for an entry")
        self[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<Config {self._entries}>"
