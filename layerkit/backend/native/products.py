"""The tables of csrc/product.h, and the jobs that use them."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from layerkit.backend.native import machine
from layerkit.backend.native.routine import Buffer, Job, Span, ceiling, job, share_out, table
from layerkit.backend.native.support import MAX_OFFSET

ONE_NUMBER, SAME_COLUMNS, SHARED_VECTOR, ONE_PER_GROUP, ALONG_DEPTH = range(5)
NOWHERE = (0, 0)  # as a stretch to fetch ahead
STREAMED_FLOATS = 128 << 10  # more than this is unlikely to be in the level-2 cache, and is worth fetching ahead
TILE_ROWS = 24  # a multiple of every tile's height
PASS_DEPTH = 1024  # terms of a sum that one pass over a tile takes. It decides the rounding, so all products share it


class Panel(NamedTuple):
    a: int
    b: int
    b_step: int
    c: int
    vectors: int
    lanes: int

    @property
    def columns(self) -> int:
        return (self.vectors - 1) * machine.isa.lanes + self.lanes


class Strides(NamedTuple):
    a_block: int
    b_block: int
    c_chain: int
    a_step: int
    b_vector: int = 0
    c_vector: int = 0
    group: int = 1


def stretches(count: int, parts: int) -> list[tuple[int, int]]:
    """`(start, end)` of that many nearly equal parts, or of fewer if there is not enough."""
    parts = max(min(parts, count), 1)
    return list(itertools.pairwise(count * index // parts for index in range(parts + 1)))


def vector_groups(vectors: int) -> list[tuple[int, int]]:
    """Splits vectors into panels. With 16 registers, two vectors make the best tile and three the next best."""
    return stretches(vectors, ceiling(vectors, 4) if machine.isa.registers == 32 else vectors // 2)


def column_groups(columns: int) -> Iterator[tuple[int, int, int]]:
    """For each panel: its first column, its vectors, and the lanes of its last vector."""
    lanes = machine.isa.lanes
    for first, end in vector_groups(ceiling(columns, lanes)):
        yield first * lanes, end - first, min(columns - (end - 1) * lanes, lanes)


def runs_of(a: np.ndarray, b: np.ndarray, length: int, a_step: int) -> np.ndarray:
    """Runs `(a, b, length)` that start at these offsets, joined wherever one goes on where another ends."""
    starts = np.flatnonzero(np.concatenate([[len(a) > 0], (np.diff(a) != length * a_step) | (np.diff(b) != length)]))
    return np.stack([a[starts], b[starts], np.diff(starts, append=len(a)) * length], 1)


def limit_depth(runs: np.ndarray, deepest: int, a_step: int) -> list[np.ndarray]:
    """Cuts runs into batches of nearly equal total length, none above `deepest`."""
    ends = np.cumsum(runs[:, 2])
    if not len(runs) or ends[-1] <= deepest:
        return [runs]
    batches = []
    for start, end in stretches(int(ends[-1]), ceiling(int(ends[-1]), deepest)):
        first, last = np.searchsorted(ends, start, "right"), np.searchsorted(ends, end, "left")
        batch, skipped = runs[first : last + 1].copy(), start - (ends[first] - runs[first, 2])
        batch[0] += skipped * a_step, skipped, -skipped
        batch[-1, 2] -= ends[last] - end
        batches.append(batch)
    return batches


class Tables:
    """Collects the rows, runs, segments and parts for one block of samples."""

    def __init__(self) -> None:
        self._rows, self._runs = [np.empty((0, 2), int)], [np.empty((0, 3), int)]
        self._row_count = self._run_count = 0
        self._segments: list[tuple[int, ...]] = []
        self._first_open_segment = 0
        self._parts: list[tuple[int, ...]] = []

    def add_rows(self, a: np.ndarray, c: np.ndarray) -> tuple[int, int]:
        self._rows.append(np.stack([a.reshape(-1), c.reshape(-1)], 1))
        self._row_count += a.size
        return self._row_count - a.size, self._row_count

    def add_runs(self, runs: np.ndarray) -> tuple[int, int]:
        self._runs.append(runs)
        self._run_count += len(runs)
        return self._run_count - len(runs), self._run_count

    def add_segment(
        self, rows: tuple[int, int], runs: tuple[int, int], adds: bool, finishes: bool = False, resumes: bool = False
    ) -> None:
        self._segments.append((*rows, *runs, adds, resumes, finishes))

    def add_parts(
        self, panel_ranges: Sequence[tuple[int, int]], ahead: Sequence[tuple[int, int]] = (NOWHERE,) * 3
    ) -> None:
        """Makes a part of the segments since the last call for each range of panels.

        Between them they fetch what is `ahead`: the start and length of a stretch of each of a, b and c.
        """
        first, count = self._first_open_segment, len(panel_ranges)
        rows = sum(segment[1] - segment[0] for segment in self._segments[first:])
        for index, (start, end) in enumerate(panel_ranges):
            shares = [each for at, length in ahead for each in (at + length * index // count, length // count)]
            paced_over = min(max(rows * (end - start), 1), MAX_OFFSET)
            self._parts.append((first, len(self._segments), start, end, paced_over, *shares))
        self._first_open_segment = len(self._segments)

    def job(
        self,
        operands: tuple[Span, Span, Span],
        panels: Sequence[Panel],
        kind: int,
        blocks: int,
        chain_length: int,
        strides: Strides,
        ending: tuple[Span | None, bool] = (None, False),
        copied_depth: int = 0,
        by_segments: bool = False,
    ) -> Job:
        """`copied_depth` is the depth of the deepest segment, if b is to be copied for each."""
        (a, b, c), (shift, relu) = operands, ending
        tables: dict[str, Any] = {
            "rows": table(np.concatenate(self._rows)),
            "runs": table(np.concatenate(self._runs)),
            "segments": table(self._segments),
            "panels": table(panels),
            "parts": table(self._parts),
        }
        counts = {"kind": kind, "part_count": len(self._parts), "blocks": blocks, "chain_length": chain_length}
        fields = {"a": a, "b": b, "shift": shift, **tables, "c": c, **counts, **strides._asdict()}
        fields |= {"relu": relu, "copies_b": copied_depth > 0, "by_segments": by_segments}
        scratch = copied_depth * (4 * machine.isa.lanes + 3)
        is_by_rows = chain_length == 1 and kind != SHARED_VECTOR and len({part[2:4] for part in self._parts}) == 1
        width = sum(panel.lanes if kind == ALONG_DEPTH else panel.columns for panel in panels)
        pieces = functools.partial(self._pieces, width, blocks, strides.c_chain)
        tasks = ceiling(blocks, chain_length) * len(self._parts)
        return Job("product", tasks, fields, scratch, pieces=pieces if is_by_rows else None)

    def _pieces(self, width: int, blocks: int, block_floats: int) -> np.ndarray | None:
        """As `Job.pieces`, where each task writes whole rows."""
        rows, found = np.concatenate(self._rows)[:, 1], []
        for first, end, *_ in self._parts:
            starts = np.unique(np.concatenate([rows[start:stop] for start, stop, *_ in self._segments[first:end]]))
            runs = runs_of(starts, np.arange(len(starts)), 1, width)
            found.append(np.stack([runs[:, 0], runs[:, 0] + runs[:, 2] * width], 1))
        if len({len(each) for each in found}) > 1:
            return None
        return (np.arange(blocks)[:, None, None, None] * block_floats + found).reshape(-1, len(found[0]), 2)


def pack(source: Buffer, pieces: Sequence[tuple[int, ...]], packed: Buffer, source_step: int, transposes: bool) -> Job:
    """`pieces` are `(from, to, rows, columns, to_step)`."""
    tasks, each = share_out(len(pieces), 2 * packed.size // len(pieces))
    return job(
        "pack",
        tasks,
        source=source.read(),
        pieces=table(pieces),
        packed=packed.write(),
        piece_count=len(pieces),
        pieces_per_task=each,
        source_step=source_step,
        transposes=transposes,
    )


def add_partials(partials: Buffer, totals: Buffer, count: int, results: int = 1, factor: float = 1.0) -> Job:
    """`partials` is `(results, count, size)`, and `totals` `(results, size)`."""
    size = totals.size // max(results, 1)
    tasks, each = share_out(size, count, multiple=16)
    return job(
        "add_partials",
        tasks * results,
        partials=partials.read(),
        totals=totals.write(),
        count=count,
        size=size,
        floats_per_task=each,
        tasks_per_result=tasks,
        factor=factor,
    )
