"""Lets pointwise work follow the job that it waits for, task by task, while that job's result is in the cache."""

from collections.abc import Sequence

from layerkit.backend.native.routine import Buffer, Job, table

_FEWEST_FLOATS = 256  # in a piece, on average, to pay for starting an expression


def _as_follower(pointwise: Job, leader: Job) -> Job | None:
    """The `map` job, cut up as the leader is, if that writes the whole of one of its inputs."""
    results = [span for span in leader.spans if span.is_written]
    if leader.pieces is None or len(results) != 1 or (pieces := leader.pieces()) is None:
        return None
    (result,), size = results, max(span.size for span in pointwise.spans if span.is_written)
    reads = [span for span in pointwise.spans if span.buffer is result.buffer]
    is_whole = (pieces[..., 1] - pieces[..., 0]).sum() == result.buffer.size == size
    if not is_whole or any(span.offset for span in (result, *reads)) or size < _FEWEST_FLOATS * pieces.size // 2:
        return None
    still_read = {span.buffer for span in leader.spans if not span.is_written}  # by its other tasks
    in_place = tuple(name for name in pointwise.in_place if pointwise.fields[name].buffer not in still_read)
    fields = pointwise.fields | {"pieces": table(pieces), "pieces_per_task": pieces.shape[1]}
    return pointwise._replace(tasks=leader.tasks, fields=fields, in_place=in_place, follows=True)


def with_followers(jobs: Sequence[Job]) -> list[Job]:
    """The same work, to the bit. Each buffer must be written by one job, or else before any job reads it."""
    groups: list[list[Job]] = []
    last_writer: dict[Buffer, int] = {}
    for job in jobs:
        place, follower = max((last_writer.get(span.buffer, -1) for span in job.spans), default=-1), None
        if job.kernel == "map" and place >= 0 and len(groups[place]) == 1:
            follower = _as_follower(job, groups[place][0])
        if follower is None:
            place = len(groups)
            groups.append([])
        groups[place].append(follower or job)
        last_writer |= {span.buffer: place for span in job.spans if span.is_written}
    return [job for group in groups for job in group]
