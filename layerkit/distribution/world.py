"""The processes of an MPI job, and the ways in which they exchange values.

MPI waits for ever for a rank that has ended or taken another path. So each exchange starts with a meeting, at which
the ranks tell rank 0 what they have come for, and a rank that ends says so too. Any disagreement ends the job.
"""

import atexit
import os
import pickle
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

_ENDED, _WROTE = "the end of its script", "a file"
_EAGER_SECONDS = 0.05  # a longer wait than this sleeps


def _wait(is_done: Callable[[], Any]) -> None:
    """MPI's own waiting spins, which starves other ranks on the same core and does not hear Ctrl-C."""
    start = time.monotonic()
    while not is_done():
        if time.monotonic() - start < _EAGER_SECONDS and hasattr(os, "sched_yield"):
            os.sched_yield()
        else:
            time.sleep(0.001)


class World:
    """Every rank must call the same exchanges in the same order. `purpose` names one in errors."""

    def __init__(self, mpi: Any) -> None:
        self._mpi, self._comm = mpi, mpi.COMM_WORLD.Dup()  # a copy, which the user's own messages cannot reach
        self.rank: int = self._comm.Get_rank()
        self.size: int = self._comm.Get_size()
        self._peers = [0] if self.rank else range(1, self.size)
        self._process = os.getpid()
        self._report, sys.excepthook = sys.excepthook, self._fail
        atexit.register(self._leave)

    # Staying in step.

    def _tell(self, message: str) -> None:
        for peer in self._peers:
            self._comm.send(message, peer)

    def _hear(self, peer: int) -> str:
        _wait(lambda: self._comm.Iprobe(peer))
        return self._comm.recv(source=peer)

    def _expect(self, peer: int, purpose: str) -> None:
        while (heard := self._hear(peer)) != purpose:
            if heard != _WROTE:  # rank 0 may write files that nobody waits for
                self._abort(
                    f"rank {self.rank} is waiting for {purpose}, but rank {peer} has come to {heard}."
                    " Every rank must make the same calls of fit, and rank 0 must be among those that save."
                )

    def _meet(self, purpose: str) -> None:
        self._tell(purpose)
        for peer in self._peers:
            self._expect(peer, purpose)

    def announce_file(self) -> None:
        """Rank 0 says that it has written a file, and the others wait for that. Rank 0 itself never waits."""
        if self.rank:
            self._expect(0, _WROTE)
        else:
            self._tell(_WROTE)

    def _leave(self) -> None:
        if os.getpid() == self._process and not self._mpi.Is_finalized():
            self._tell(_ENDED)
            for peer in self._peers:
                while self._hear(peer) != _ENDED:
                    pass

    def _fail(self, *error: Any) -> None:
        self._report(*error)
        self._abort(f"rank {self.rank} raised {error[0].__name__}.")

    def _abort(self, reason: str) -> NoReturn:
        sys.stdout.flush()
        print(f"layerkit is ending the job: {reason}", file=sys.stderr, flush=True)
        time.sleep(0.2)  # mpiexec drops the output that it has not yet forwarded
        self._comm.Abort(1)
        os._exit(1)  # MPICH's Abort may return before the process is killed

    # Exchanges.

    def sum(self, values: np.ndarray, purpose: str) -> np.ndarray:
        """Replaces the values of a contiguous array with their sums over the ranks, and returns it."""
        self._meet(f"{purpose} ({values.size} values of {values.dtype})")
        _wait(self._comm.Iallreduce(self._mpi.IN_PLACE, values).Test)
        return values

    def any(self, value: bool, purpose: str) -> bool:
        return bool(self.sum(np.array([int(bool(value))]), purpose)[0])

    def join(self, rows: np.ndarray, counts: Sequence[int], purpose: str) -> np.ndarray:
        """All the ranks' rows in rank order. `counts` says how many each has."""
        self._meet(f"{purpose} (rows of {rows.shape[1:]} {rows.dtype})")
        joined = np.empty((sum(counts), *rows.shape[1:]), rows.dtype)
        own, sizes = np.ascontiguousarray(rows), [count * joined[0].size for count in counts]
        _wait(self._comm.Iallgatherv(own, (joined, sizes)).Test)
        return joined

    def broadcast(self, value: Any, purpose: str) -> Any:
        """Rank 0's value, which may be anything that pickles."""
        payload = b"" if self.rank else pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        length = int(self.sum(np.array([len(payload)]), purpose)[0])
        buffer = memoryview(bytearray(length) if self.rank else payload)
        for start in range(0, length, 2**30):  # MPI counts in 32 bits
            _wait(self._comm.Ibcast(buffer[start : start + 2**30]).Test)
        return pickle.loads(buffer) if self.rank else value

    def on_this_machine(self, value: Any) -> tuple[int, list[Any]]:
        """This rank's place among the ranks of its machine, and the value that each of those gave."""
        self._meet("the start of the job")
        machine = self._comm.Split_type(self._mpi.COMM_TYPE_SHARED)
        try:
            return machine.Get_rank(), machine.allgather(value)
        finally:
            machine.Free()
