"""House prices in 506 tracts of Boston, by David Harrison and Daniel Rubinfeld, from StatLib."""

from layerkit._common.docstrings import shares_arguments
from layerkit.datasets import _tables
from layerkit.datasets._types import PathLike, TrainAndTest

__all__ = ["load_data"]

_CHECKSUM = "f553886a1f8d56431e820c5b82552d9d95cfcb96d1e678153f8839538947dff5"


@shares_arguments(_tables.ARGUMENTS)
def load_data(path: PathLike = "boston_housing.npz", test_split: float = 0.2, seed: int | None = 113) -> TrainAndTest:
    """Loads the table from Keras's cache, downloading it if need be.

    Its feature B is built on an assumption about race and prices. Prefer `california_housing`.

    Returns:
        `(x_train, y_train), (x_test, y_test)`: features `(n, 13)`, and median prices in thousands of dollars.
    """
    return _tables.load(path, "boston_housing.npz", _CHECKSUM, test_split, seed)
