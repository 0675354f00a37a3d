"""Which order a shuffled dataset has in each pass.

`fit` numbers its passes itself. Those that a user makes get a new order each, but labels that are collected in such a
pass have to match the predictions of another. So `predict` takes the user's order, and later passes keep to it.
"""

import dataclasses
from collections.abc import Sequence

# Which pass this is. The same lap gives the same order, which is what lets an interrupted run resume.
Lap = tuple[int, ...]

FIRST: Lap = (0,)
LISTED: Lap = (2**32 - 1,)  # the first of a folder, which is the order of its list of files


@dataclasses.dataclass
class Shuffle:
    """Shared by all the datasets that come from one shuffle."""

    first: Lap = FIRST
    begun: int = 0  # how many passes the user has begun
    latest: Lap | None = None
    held: Lap | None = None  # by `predict`
    is_split: bool = False  # by `skip`, after which `take` keeps to the first order too
    drawn: set[int] = dataclasses.field(default_factory=set)  # the counts that `take` has given in other orders


@dataclasses.dataclass
class View:
    """The orders in which the user has read the whole of a shuffle, or a head that `take` has cut off."""

    shuffle: Shuffle
    is_head: bool = False
    seen: set[Lap] = dataclasses.field(default_factory=set)


Views = Sequence[View]


def _changing(views: Views) -> Views:
    return [view for view in views if not (view.is_head and view.shuffle.is_split)]


def first(views: Views) -> Lap:
    return views[0].shuffle.first if views else FIRST


def for_listing(view: View) -> Lap:
    view.seen.add(lap := view.shuffle.held or (min(view.seen) if len(view.seen) == 1 else LISTED))
    return lap


def for_iterating(views: Views) -> Lap:
    """One lap for all, so that datasets with the same seed stay in step."""
    shuffles = [view.shuffle for view in _changing(views)]
    begun = max((each.begun for each in shuffles), default=0)
    lap = next((each.held for each in shuffles if each.held), (begun,) if begun else first(_changing(views)))
    for each in shuffles:
        each.latest, each.begun = lap, begun + 1
    return lap


def for_predicting(views: Views) -> Lap:
    if not (views := _changing(views)):
        return FIRST
    laps = {lap for view in views for lap in (*view.seen, view.shuffle.held) if lap}
    if len(laps) > 1:
        raise ValueError(
            f"This dataset is shuffled anew in each pass and has been read in {len(laps)} orders, so predictions could"
            " not be matched with its samples. Load it with shuffle=False, or leave out its shuffle()"
        )
    lap = laps.pop() if laps else views[0].shuffle.latest or first(views)
    for view in views:
        view.shuffle.held = lap
    return lap


def for_taking(views: Views, count: int, lap: Lap) -> Lap:
    if any(view.shuffle.is_split for view in views):
        return first(views)
    for view in views if lap != first(views) and count > 1 else ():  # one element is just a look at the data
        view.shuffle.drawn.add(count)
    return lap


def for_skipping(views: Views, count: int) -> Lap:
    if any(count in view.shuffle.drawn for view in views):
        raise ValueError(
            f"take({count}) has already given this shuffled dataset's elements in other orders, so skip({count}) would"
            " share some with it. Make both parts before you read either"
        )
    for view in views:
        view.shuffle.is_split = True
    return first(views)
