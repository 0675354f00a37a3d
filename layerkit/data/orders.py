"""Which order a shuffled dataset has in each pass.

`fit` numbers its passes itself. Those that a user makes get a new order each, but labels that are collected in such a
pass have to match the predictions of another. So `predict` takes the user's order, and later passes keep to it.
"""

from collections.abc import Sequence

# Which pass this is. The same lap gives the same order, which is what lets an interrupted run resume.
Lap = tuple[int, ...]

FIXED: Lap = (0,)  # for what must be the same in every pass
LISTED: Lap = (2**32 - 1,)  # that of a loader's `file_paths`


class Orders:
    """What the user has seen of one shuffle. The datasets that are made from it share this."""

    def __init__(self, first: Lap = FIXED) -> None:
        self.latest, self.begun = first, 0
        self.seen: set[Lap] = set()  # to the end
        self.held: Lap | None = None

    def for_listing(self) -> Lap:
        self.seen.add(lap := self.held or (min(self.seen) if len(self.seen) == 1 else LISTED))
        return lap


def for_iterating(shuffles: Sequence[Orders]) -> Lap:
    """One lap for all, so that datasets with the same seed stay in step."""
    if not shuffles:
        return FIXED
    begun = max(each.begun for each in shuffles)
    lap = next((each.held for each in shuffles if each.held), (begun,) if begun else shuffles[0].latest)
    for each in shuffles:
        each.latest, each.begun = lap, begun + 1
    return lap


def for_predicting(shuffles: Sequence[Orders]) -> Lap:
    if not shuffles:
        return FIXED
    laps = {lap for each in shuffles for lap in ([each.held] if each.held else each.seen)} or {shuffles[0].latest}
    if len(laps) > 1:
        raise ValueError(
            f"This dataset is shuffled anew in each pass and has been read in {len(laps)} orders, so predictions could"
            " not be matched with its samples. Load it with shuffle=False, or leave out its shuffle()"
        )
    (lap,) = laps
    for each in shuffles:
        each.held = lap
    return lap
