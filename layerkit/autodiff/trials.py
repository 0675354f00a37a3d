"""Which sizes to try in place of the unknown ones, when a result's shape is found by running a function."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from layerkit._common.checks import is_integer

Shapes = Mapping[int, tuple[Any, ...]]  # of the symbolic arguments, each under a key of its own

_MOST_ELEMENTS = 2**26  # in an argument of any trial but the first
_MOST_ELEMENTS_TO_CONFIRM = 2**22
_MOST_TIES = 48


class Trial(NamedTuple):
    rows: int  # for a first axis
    other: int  # for any other axis
    tied: Mapping[tuple[int, int], int] = {}  # for single axes of single arguments
    value: int = 0  # of every number. Booleans are true if it is 0

    def filled(self, key: int, shape: tuple[Any, ...]) -> list[int]:
        return [
            self.tied.get((key, axis), self.other if axis else self.rows) if size is None else size
            for axis, size in enumerate(shape)
        ]

    def elements(self, shapes: Shapes) -> int:
        return max((math.prod(self.filled(*each)) for each in shapes.items()), default=0)


_USUAL = [Trial(2, 64), Trial(3, 96)]


def numbers_among(leaves: Sequence[Any]) -> list[int]:
    """The sizes of the integers among some arguments, any of which may be a stride, a length or a bound."""
    spread = [each for x in leaves for each in ((x.start, x.stop, x.step) if isinstance(x, slice) else (x,))]
    return [abs(int(each)) for each in spread if is_integer(each)]


def candidates(shapes: Shapes, leaves: Sequence[Any], has_counts: bool) -> Iterator[list[Trial]]:
    """Sets of trials, of which the first that the function accepts is the one that assumes least.

    `has_counts` says that a symbolic argument may hold sizes, for which 0 may not do.
    """
    unknown = [(key, axis) for key, shape in shapes.items() for axis, size in enumerate(shape) if size is None]
    yield _USUAL if unknown else _USUAL[:1]
    if has_counts:
        yield [trial._replace(value=value) for value, trial in enumerate(_USUAL, 1)]
    if not unknown:
        return
    known = {*numbers_among(leaves), *(size for x in leaves for size in getattr(x, "shape", ()) if size is not None)}
    seen = [_outcome(_USUAL, shapes)]
    for trials in _constrained(unknown, sorted(known - {0, 1})):
        outcome = _outcome(trials, shapes)
        if outcome not in seen and all(trial.elements(shapes) <= _MOST_ELEMENTS for trial in trials):
            seen.append(outcome)
            yield trials


def _outcome(trials: list[Trial], shapes: Shapes) -> set[tuple[int, ...]]:
    return {tuple(size for each in shapes.items() for size in trial.filled(*each)) for trial in trials}


def _constrained(unknown: list[tuple[int, int]], known: list[int]) -> Iterator[list[Trial]]:
    yield [Trial(64, 64), Trial(96, 96)]  # they must equal each other
    for size in (few := known[:6]):  # they must be multiples of a known size
        yield from ([Trial(size, 64), Trial(2 * size, 96)], [Trial(2, size), Trial(3, 2 * size)])
    if known:  # they must exceed one
        rows, other = _above(2, known[-1]), _above(64, known[-1])
        yield from ([Trial(2, other), Trial(3, 2 * other)], [Trial(rows, 64), Trial(2 * rows, 96)])
    ties = (
        dict(zip(axes, sizes, strict=True))
        for count in (1, 2)
        for sizes in itertools.product(few, repeat=count)
        for axes in itertools.combinations(unknown, count)
    )
    for tied in itertools.islice(ties, _MOST_TIES):  # some must equal known sizes
        yield [trial._replace(tied=tied) for trial in _USUAL]
    for size in few:  # all of a kind must
        yield from ([Trial(size, 64), Trial(size, 96)], [Trial(2, size), Trial(3, size)], [Trial(size, size)])


def _above(size: int, least: int) -> int:
    """The smallest multiple of `size` that is above `least`, so that what divided it still does."""
    return size * (least // size + 1)


def confirming(trial: Trial, shapes: Shapes, reach: int) -> list[Trial]:
    """Larger trials, which show the sizes that seemed fixed only because a stride or a bound of `reach` hid them."""
    larger = [trial._replace(rows=_above(trial.rows, 3 * reach)), trial._replace(other=_above(trial.other, 3 * reach))]
    differing = [each for each in larger if len(_outcome([trial, each], shapes)) > 1]
    return [each for each in differing if each.elements(shapes) <= _MOST_ELEMENTS_TO_CONFIRM]
