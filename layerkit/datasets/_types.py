"""Types that the loaders share."""

import os

import numpy as np

PathLike = str | os.PathLike[str]
Split = tuple[np.ndarray, np.ndarray]
TrainAndTest = tuple[Split, Split]
