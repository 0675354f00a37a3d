"""Joining an MPI job."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

from layerkit._common import checks, extras, seeds
from layerkit.backend import devices, dispatch, native
from layerkit.distribution import ranks
from layerkit.distribution.world import World


@functools.cache
def _join_job() -> World | None:
    """None if this process is on its own."""
    try:
        mpi = extras.require("mpi4py.MPI", "mpi", "DataParallel")
    except RuntimeError as error:
        raise ImportError(
            f"DataParallel needs an MPI library, such as the one from: pip install mpich. {error}"
        ) from None
    size = mpi.COMM_WORLD.Get_size()
    counts = map(os.environ.get, ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"))
    started = int(next(filter(None, counts), size))
    if size == 1 < started:
        raise RuntimeError(
            f"{started} processes were started, but each is on its own. Use the mpiexec of the library that mpi4py"
            f" loads, which is {mpi.get_vendor()[0]}, or give srun the --mpi option that suits it"
        )
    if size == 1:
        return None
    world = World(mpi)
    _divide_machine(world)
    return world


def _divide_machine(world: World) -> None:
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    place, neighbours = world.on_this_machine(cores)
    rivals = sum(not cores.isdisjoint(theirs) for theirs in neighbours)  # mpiexec may have given each its own
    native.set_threads(native.default_threads(rivals))
    devices.take_turn(place)
    dispatch.forget_choices()


class DataParallel:
    """Each of `size` ranks holds the whole model, and computes its share of every batch of `fit`.

    `rank` is this process's number. Without `mpiexec` there is one rank, and nothing changes.
    """

    def __init__(
        self, device_mesh: Any = None, devices: Any = None, auto_shard_dataset: bool = True, **kwargs: Any
    ) -> None:
        checks.refuse_arguments(type(self), kwargs)
        checks.unsupported(device_mesh=device_mesh, devices=devices)
        if not auto_shard_dataset:
            raise ValueError("auto_shard_dataset must be True: give every rank all the data, and fit divides it")
        self._world = world = _join_job()
        self.rank, self.size = (0, 1) if world is None else (world.rank, world.size)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Sets this distribution for a block."""
        before = distribution()
        set_distribution(self)
        try:
            yield
        finally:
            set_distribution(before)

    def __repr__(self) -> str:
        return f"<DataParallel rank={self.rank}, size={self.size}>"


_current: DataParallel | None = None


def distribution() -> DataParallel | None:
    """What was last given to `set_distribution`."""
    return _current


def set_distribution(value: DataParallel | None) -> None:
    """Makes the ranks train together from now on, or with None each on its own. Every rank must call it."""
    global _current
    if value is not None and not isinstance(value, DataParallel):
        raise ValueError(f"set_distribution expects DataParallel() or None, got {value!r}")
    _current, ranks.world = value, None if value is None else value._world
    if ranks.world is not None:  # so that layers and loaders made from now on agree
        seeds.set_state(ranks.world.broadcast(seeds.get_state(), "set_distribution"))
