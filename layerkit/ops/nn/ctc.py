"""Connectionist temporal classification (Graves and others, 2006): the loss, and decoding."""

import math
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.splitting import unstack
from layerkit.ops.arrays.statistics import logsumexp
from layerkit.ops.basic.core import as_tensor, floating, stop_gradient
from layerkit.ops.basic.elementwise import where
from layerkit.ops.basic.shapes import pad, stack, take_along_axis
from layerkit.ops.nn.activation import log_softmax

__all__ = ["ctc_loss", "ctc_decode"]


def _scores(op: str, scores: Any, mask_index: int | None) -> tuple[Tensor, int]:
    scores = floating(scores)
    if scores.ndim != 3:
        raise ValueError(f"{op} expects scores of shape (batch, steps, classes), got {scores.shape}")
    blank, classes = -1 if mask_index is None else mask_index, scores.shape[2]
    if not checks.is_integer(blank) or not -classes <= blank < classes:
        raise ValueError(f"mask_index must be one of the {classes} classes, got {mask_index!r}")
    return scores, blank % classes


def _lengths(argument: str, lengths: Any, batch: int, longest: int) -> np.ndarray:
    values = as_tensor(lengths).on_host()
    if values.shape not in ((batch,), (batch, 1)):
        raise ValueError(f"{argument} must have one length for each of {batch} samples, got shape {values.shape}")
    checks.indices(f"of {argument}", values, longest + 1)
    return values.astype("int32").reshape(batch)


@operation
def ctc_loss(target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0) -> Tensor:
    """For each sample, minus the log-probability of its labels over all alignments with the steps.

    Labels that cannot fit in their steps have no alignment: their loss is infinite, and its gradient 0.

    Args:
        target: `(batch, labels)` integers.
        output: The logits, `(batch, steps, classes)`.
        target_length: How many labels of each sample count.
        output_length: How many steps of each sample count.
        mask_index: The class of the blank.

    Examples:
        >>> loss = ops.ctc_loss([[1]], np.zeros((1, 2, 2)), [1], [2])
        >>> round(ops.exp(-loss).item(), 2)  # three of the four paths spell the label
        0.75
    """
    (logits, blank), labels = _scores("ctc_loss", output, mask_index), as_tensor(target).on_host()
    batch, steps, classes = logits.shape
    if labels.ndim != 2 or len(labels) != batch:
        raise ValueError(f"ctc_loss expects a target of shape ({batch}, labels), got {labels.shape}")
    label_counts = _lengths("target_length", target_length, batch, labels.shape[1])
    step_counts = _lengths("output_length", output_length, batch, steps)
    labels = np.where(np.arange(labels.shape[1]) < label_counts[:, None], labels, blank)
    checks.indices(f"label for an output of {classes} classes", labels, classes)

    # The states are the labels, with a blank before, between and after. A blank between unlike labels may be skipped.
    states = np.full((batch, 2 * labels.shape[1] + 1), blank)
    states[:, 1::2] = labels
    skips = np.full(states.shape, -math.inf)
    skips[:, 3::2] = np.where(labels[:, 1:] == labels[:, :-1], -math.inf, 0)
    skip_costs = as_tensor(skips, logits.dtype)
    is_running = as_tensor(np.arange(steps) < step_counts[:, None])
    emissions = take_along_axis(log_softmax(where(is_running[..., None], logits, 0)), states[:, None, :], 2)

    reached = as_tensor(np.where(np.indices(states.shape)[1] == 0, 0, -math.inf), logits.dtype)
    for step, emission in enumerate(unstack(emissions, axis=1)):
        earlier = pad(reached, [(0, 0), (2, 0)], constant_values=-math.inf)
        arriving = logsumexp(stack([reached, earlier[:, 1:-1], earlier[:, :-2] + skip_costs]), 0)
        reached = where(is_running[:, step, None], arriving + emission, reached)
    earlier = pad(reached, [(0, 0), (1, 0)], constant_values=-math.inf)
    return -logsumexp(take_along_axis(earlier, 2 * label_counts[:, None] + np.arange(2), 1), 1)


Path = tuple[int, ...]


def _greedy(scores: np.ndarray, blank: int, merge_repeated: bool) -> tuple[Path, float]:
    best = scores.argmax(1)
    is_new = np.diff(best, prepend=-1) != 0 if merge_repeated else True
    return tuple(best[is_new & (best != blank)]), -scores.max(1).sum()


def _beam_search(logarithms: np.ndarray, blank: int, width: int) -> list[tuple[Path, float]]:
    """The likeliest label sequences, best first. Each keeps apart its alignments that end in a blank and in a label."""
    paths: list[Path] = [()]
    in_blank, in_label = np.zeros(1), np.full(1, -math.inf)
    for step in logarithms:
        totals, last = np.logaddexp(in_blank, in_label), np.array([path[-1] if path else blank for path in paths])
        extended = totals[:, None] + step
        extended[np.arange(len(paths)), last] = in_blank + step[last]  # a label repeats only across a blank
        extended[:, blank] = -math.inf
        in_blank, in_label = totals + step[blank], in_label + step[last]
        rows = {path: row for row, path in enumerate(paths)}
        for row, path in enumerate(paths):
            if path and (parent := rows.get(path[:-1])) is not None:
                in_label[row] = np.logaddexp(in_label[row], extended[parent, path[-1]])
                extended[parent, path[-1]] = -math.inf
        in_blank = np.append(in_blank, np.full(extended.size, -math.inf))
        in_label = np.append(in_label, extended)
        totals = np.logaddexp(in_blank, in_label)
        kept = np.argsort(-totals, kind="stable")[: min(width, max(np.count_nonzero(totals > -math.inf), 1))]
        origins = [divmod(int(each) - len(paths), len(step)) for each in kept]
        paths = [paths[i] if row < 0 else (*paths[row], label) for i, (row, label) in zip(kept, origins, strict=True)]
        in_blank, in_label = in_blank[kept], in_label[kept]
    return list(zip(paths, np.logaddexp(in_blank, in_label), strict=True))


@operation
def ctc_decode(
    inputs: Any,
    sequence_lengths: Any,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Tensor, Tensor]:
    """Labels `(paths, batch, steps)`, filled up with -1, and their scores `(batch, paths)`.

    Args:
        inputs: The logits, `(batch, steps, classes)`.
        sequence_lengths: How many steps of each sample count.
        strategy: "greedy" scores its one path by minus the sum of the best logits, "beam_search" by log-probability.
        beam_width: How many paths the search keeps.
        top_paths: How many of them it gives, likeliest first.
        merge_repeated: Whether a class that wins several steps in a row counts once. Only "greedy" takes False.
        mask_index: The class of the blank. None means the last.

    Examples:
        >>> labels, scores = ops.ctc_decode(np.eye(3)[None, [1, 1, 0, 2]], [4])
        >>> labels[0].tolist()
        [[1, 2, -1, -1]]
    """
    is_greedy = check_choice("strategy", strategy, ("greedy", "beam_search")) == "greedy"
    if not (is_greedy or merge_repeated):
        raise ValueError('merge_repeated=False goes only with strategy="greedy": a beam search sums over the repeats')
    logits, blank = _scores("ctc_decode", stop_gradient(inputs), mask_index)
    batch, steps, _ = logits.shape
    count = 1 if is_greedy else checks.integer("top_paths", top_paths)
    width = checks.integer("beam_width", beam_width, count)
    values = (logits if is_greedy else log_softmax(logits)).on_host()
    labels, scores = np.full((count, batch, steps), -1, "int32"), np.full((batch, count), -math.inf, logits.dtype)
    for sample, length in enumerate(_lengths("sequence_lengths", sequence_lengths, batch, steps)):
        rows = values[sample, :length]
        found = [_greedy(rows, blank, merge_repeated)] if is_greedy else _beam_search(rows, blank, width)
        for rank, (path, score) in enumerate(found[:count]):
            labels[rank, sample, : len(path)], scores[sample, rank] = path, score
    return as_tensor(labels), as_tensor(scores)
