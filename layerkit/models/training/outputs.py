"""Pairs what was given for a model's outputs (losses, weights, metrics, targets) with those outputs."""

from collections.abc import Iterator, Sequence
from typing import Any

from layerkit._common import nest

Path = tuple[Any, ...]  # the keys and indices that lead to a part of the outputs


class Mismatch(ValueError, KeyError):
    """What was given does not fit the outputs. For a wrong key, Keras raises either of the two."""

    __str__ = ValueError.__str__  # a KeyError would put the message in quotes


def is_nested(value: Any) -> bool:
    """Whether this is a container of entries, which an object's config is not."""
    return isinstance(value, nest.CONTAINERS) and not (
        isinstance(value, dict) and value.keys() >= {"class_name", "config"}
    )


def entries(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each leaf with its path, in the order of `nest.flatten`."""
    if not is_nested(value):
        yield path, value
        return
    for key in sorted(value, key=str) if isinstance(value, dict) else range(len(value)):
        yield from entries(value[key], (*path, key))


def part(structure: Any, path: Path) -> Any:
    for key in path:
        structure = structure[key]
    return structure


class Outputs:
    """The structure of a model's outputs, with their places in `nest.flatten` as its leaves, and their names."""

    def __init__(self, outputs: Any, names: Sequence[str] | None) -> None:
        self.paths = [path for path, _ in entries(outputs)]
        self.places = nest.pack_like(outputs, range(count := len(self.paths)))
        if names is None or len(names) != count:
            is_by_name = isinstance(outputs, dict) and len(outputs) == count
            names = sorted(outputs, key=str) if is_by_name else [f"output_{index + 1}" for index in range(count)]
        self.names = list(names)

    def is_like(self, other: "Outputs") -> bool:
        return (self.paths, self.names) == (other.paths, other.names)

    def name_of(self, path: Path) -> str:
        """Keras's name for a part of the outputs."""
        places = part(self.places, path)
        if not isinstance(places, int):
            return "/".join(map(str, path)) or "_".join(self.names)
        if all(isinstance(key, int) for key in path):
            return self.names[places]
        return "/".join(map(str, (*path[:-1], self.names[places] if isinstance(path[-1], int) else path[-1])))

    def _children(self, argument: str, given: dict[Any, Any], path: Path) -> list[tuple[Path, Any]]:
        """The entries of a dict, which has the keys of that part of the outputs or the outputs' names."""
        places = part(self.places, path)
        if isinstance(places, dict) and given.keys() <= places.keys():
            return [((*path, key), given[key]) for key in sorted(given, key=str)]
        if not path and given.keys() <= set(self.names):
            return [(own, given[name]) for own, name in zip(self.paths, self.names, strict=True) if name in given]
        known = list(places) if path and isinstance(places, dict) else self.names
        raise Mismatch(
            f"{argument} names {[key for key in given if key not in known]}, but the model's outputs are {known}"
        )

    def _refuse_unknown_order(self, argument: str, given: Sequence[Any], path: Path) -> None:
        places = part(self.places, path)
        is_alike = all(each is given[0] or (isinstance(each, (str, int, float)) and each == given[0]) for each in given)
        if isinstance(places, dict) and list(places) != sorted(places, key=str) and not is_alike:
            raise Mismatch(
                f"{argument} is a list, but the model's outputs are a dict, so it could follow {list(places)} as"
                " written or those keys sorted. Pass a dict"
            )

    def _miscounted(self, argument: str, got: Any) -> Mismatch:
        return Mismatch(f"{argument} must have one entry for each of the outputs {self.names}, got {got}")

    def each(self, argument: str, given: Any, needed: Sequence[int] | None = None, path: Path = ()) -> list[Any]:
        """A value for each output, from a dict or a list. One value serves all, unless only some outputs are `needed`.

        Then a value for each of those is enough.
        """
        places = nest.flatten(part(self.places, path))
        if isinstance(given, dict) and is_nested(given):
            found: dict[int, Any] = {}
            for own, value in self._children(argument, given, path):
                inner = part(self.places, own)
                values = [value] if isinstance(inner, int) else self.each(argument, value, needed, own)
                found |= zip(nest.flatten(inner), values, strict=True)
            return [found.get(place) for place in places]
        if given is None or (needed is None and not is_nested(given)):
            return [given] * len(places)
        is_flat = is_nested(given) and len(given) == len(places)
        values = list(given) if is_flat else [value for _, value in entries(given)]
        self._refuse_unknown_order(argument, values, path)
        if len(values) == len(places):
            return values
        if len(wanted := [place for place in places if place in (needed or ())]) != len(values):
            raise self._miscounted(argument, len(given) if is_nested(given) else "a single one")
        return [values[wanted.index(place)] if place in wanted else None for place in places]

    def metrics(self, argument: str, given: Any) -> list[list[Any]]:
        """A list of metrics for each output."""
        if isinstance(given, dict) and is_nested(given):
            by_output = self.each(argument, given)
        elif is_nested(given) and (any(map(is_nested, given)) or 1 < len(self.names) == len(given)):
            if len(given) != len(self.names):
                raise Mismatch(f"{argument} must have a list for each of the outputs {self.names}, got {len(given)}")
            by_output = given
        else:
            by_output = [given] * len(self.names)
        return [[] if entry is None else [each for _, each in entries(entry)] for entry in by_output]

    def losses(self, given: Any) -> list[tuple[Path, Any]]:
        """Each loss, with the path of the output or the group of outputs that it is given."""
        if not is_nested(given):
            return [(path, given) for path in self.paths if given is not None]
        if not isinstance(given, dict) and len(self.paths) == 1 < len(given):
            raise self._miscounted("loss", len(given))
        return list(self._losses(given, ()))

    def _losses(self, given: Any, path: Path) -> Iterator[tuple[Path, Any]]:
        places = part(self.places, path)
        if not is_nested(given):
            yield from [] if given is None else [(path, given)]
            return
        if isinstance(given, dict):
            children = self._children("loss", given, path)
        elif isinstance(places, int):
            children = [(path, each) for each in given]
        else:
            children = list(zip(self._paths_for(given, path), given, strict=True))
        for own, each in children:
            yield from self._losses(each, own)

    def _paths_for(self, losses: Sequence[Any], path: Path) -> list[Path]:
        """A list has a loss for each output, or mirrors the outputs, or else holds several ways to treat them all."""
        places = part(self.places, path)
        leaves = [own for own in self.paths if own[: len(path)] == path]
        is_plain = not any(isinstance(each, dict) or len(each) > 1 for each in filter(is_nested, losses))
        if is_plain and len(losses) == len(leaves):
            self._refuse_unknown_order("loss", losses, path)
            return leaves
        is_same_kind = not isinstance(places, dict) and isinstance(places, list) == isinstance(losses, list)
        if is_same_kind and len(losses) == len(places):
            return [(*path, index) for index in range(len(losses))]
        if not any(map(is_nested, losses)):
            raise self._miscounted("loss", len(losses))
        return [path] * len(losses)
