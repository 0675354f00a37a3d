"""House prices in 20,640 districts of California in 1990, by Kelley Pace and Ronald Barry, from StatLib."""

from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.datasets import _tables
from layerkit.datasets._types import PathLike, TrainAndTest

__all__ = ["load_data"]

_CHECKSUM = "1a2e3a52e0398de6463aebe6f4a8da34fb21fbb6b934cf88c3425e766f2a1a6f"


@shares_arguments(_tables.ARGUMENTS)
def load_data(
    version: str = "large", path: PathLike = "california_housing.npz", test_split: float = 0.2, seed: int | None = 113
) -> TrainAndTest:
    """Loads the table from Keras's cache, downloading it if need be.

    Args:
        version: "large" for all rows, or "small" for the first 600.

    Returns:
        `(x_train, y_train), (x_test, y_test)`: features `(n, 8)`, and median prices in dollars.
    """
    rows = 600 if check_choice("version", version, ("small", "large")) == "small" else None
    return _tables.load(path, "california_housing.npz", _CHECKSUM, test_split, seed, rows)
