"""Data-parallel training on MPI: call `set_distribution(DataParallel())`, and start the script with `mpiexec`."""

from layerkit.distribution.data_parallel import DataParallel, distribution, set_distribution

__all__ = ["DataParallel", "set_distribution", "distribution"]
