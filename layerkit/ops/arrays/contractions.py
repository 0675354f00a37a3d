"""Products of tensors. All come down to `matmul`, and so run on the best engine."""

import math
import re
from collections.abc import Sequence
from typing import Any

from layerkit._common import checks
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.splitting import diagonal, ravel, unstack
from layerkit.ops.basic.core import as_tensor, promote_floating
from layerkit.ops.basic.integers import promote_factors
from layerkit.ops.basic.products import matmul
from layerkit.ops.basic.shapes import pad, reshape, stack, sum, transpose

__all__ = ["einsum", "tensordot", "dot", "vdot", "inner", "outer", "kron", "cross", "block_sparse_dot"]

# A tensor, and a label for each of its axes: a letter, or for an axis under "..." its place from the end.
Labelled = tuple[Tensor, list[str]]
_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _labels(term: str, rank: int, subscripts: str) -> list[str]:
    if match := _TERM.fullmatch(term):
        before, dots, after = match.groups()
        unnamed = rank - len(before) - len(after)
        if unnamed == 0 or (dots and unnamed > 0):
            return [*before, *(str(place) for place in range(-unnamed, 0)), *after]
    raise ValueError(f"einsum expects a letter for each of {rank} axes, got {term!r} in {subscripts!r}")


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[str]], list[str]]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(terms := given.split(",")) != len(ranks):
        raise ValueError(f"einsum expects {len(terms)} operands for {subscripts!r}, got {len(ranks)}")
    inputs = [_labels(term, rank, subscripts) for term, rank in zip(terms, ranks, strict=True)]
    used = [label for labels in inputs for label in labels]
    if not arrow:
        wanted = "..." + "".join(sorted(label for label in used if label.isalpha() and used.count(label) == 1))
    unnamed = len({label for label in used if not label.isalpha()}) if "..." in wanted else 0
    output = _labels(wanted, len(wanted.replace("...", "")) + unnamed, subscripts)
    if len(set(output)) != len(output) or not set(output) <= set(used):
        raise ValueError(f"einsum expects each letter of the output once, and in some input, got {subscripts!r}")
    return inputs, output


def _simplify(x: Tensor, labels: list[str], needed: set[str]) -> Labelled:
    """Takes the diagonal where a label repeats, and sums over the labels that are not needed."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        if x.shape[first] != x.shape[second]:
            raise ValueError(f"einsum expects one size for the repeated {repeated[0]!r}, got shape {x.shape}")
        x = diagonal(x, 0, first, second)
        labels = [label for axis, label in enumerate(labels) if axis not in (first, second)] + repeated[:1]
    if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
        x = sum(x, summed)
    return x, [label for label in labels if label in needed]


def _contract(left: Labelled, right: Labelled, needed: set[str], sizes: dict[str, int]) -> Labelled:
    (a, a_labels), (b, b_labels) = left, right
    batch = [label for label in a_labels if label in b_labels and label in needed]
    summed = [label for label in a_labels if label in b_labels and label not in needed]
    rows = [label for label in a_labels if label not in b_labels]
    columns = [label for label in b_labels if label not in a_labels]

    def grouped(x: Tensor, labels: list[str], *groups: list[str]) -> Tensor:
        x = transpose(x, [labels.index(label) for group in (batch, *groups) for label in group])
        return reshape(x, [*x.shape[: len(batch)], *(math.prod(sizes[label] for label in group) for group in groups)])

    a, b, labels = grouped(a, a_labels, rows, summed), grouped(b, b_labels, summed, columns), batch + rows + columns
    return reshape(matmul(a, b) if summed else a * b, [sizes[label] for label in labels]), labels


@operation
def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Tensor:
    """As NumPy's `einsum`. The operands are multiplied from left to right."""
    checks.refuse_arguments(einsum, {name: value for name, value in kwargs.items() if name != "optimize"})
    tensors = promote_factors(*operands)
    inputs, output = _parse(subscripts, [x.ndim for x in tensors])
    sizes: dict[str, int] = {}
    for x, labels in zip(tensors, inputs, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            if size != 1 and sizes.setdefault(label, size) != size:
                shapes = ", ".join(str(each.shape) for each in tensors)
                raise ValueError(f"einsum expects one size for each label of {subscripts!r}, got shapes {shapes}")
    # An axis of size 1 is dropped, which makes it broadcast.
    inputs = [
        [label for label, n in zip(i, x.shape, strict=True) if n != 1] for x, i in zip(tensors, inputs, strict=True)
    ]
    result: Labelled | None = None
    for index, x in enumerate(tensors):
        needed = set(output).union(*inputs[index + 1 :])
        squeezed = reshape(x, [size for size in x.shape if size != 1])
        term = _simplify(squeezed, inputs[index], needed.union(result[1] if result else ()))
        result = term if result is None else _contract(result, term, needed, sizes)
    assert result is not None
    ordered = transpose(result[0], [result[1].index(label) for label in output if label in sizes])
    return reshape(ordered, [sizes.get(label, 1) for label in output])


@operation
def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Tensor:
    """As NumPy's `tensordot`."""
    a, b = promote_factors(x1, x2)
    first, second = (range(-axes, 0), range(axes)) if checks.is_integer(axes) else axes
    a_axes, b_axes = checks.axis_indices(first, a.ndim), checks.axis_indices(second, b.ndim)
    if (summed := [a.shape[axis] for axis in a_axes]) != [b.shape[axis] for axis in b_axes]:
        raise ValueError(f"tensordot expects equal sizes along axes={axes!r}, got shapes {a.shape} and {b.shape}")
    a = transpose(a, [*(axis for axis in range(a.ndim) if axis not in a_axes), *a_axes])
    b = transpose(b, [*b_axes, *(axis for axis in range(b.ndim) if axis not in b_axes)])
    rows, depth, columns = a.shape[: a.ndim - len(summed)], math.prod(summed), b.shape[len(summed) :]
    product = matmul(reshape(a, (math.prod(rows), depth)), reshape(b, (depth, math.prod(columns))))
    return reshape(product, (*rows, *columns))


@operation
def dot(x1: Any, x2: Any) -> Tensor:
    """Sums products over the last axis of `x1` and the last but one of `x2`, or its only one. As NumPy's `dot`."""
    a, b = promote_factors(x1, x2)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@operation
def vdot(x1: Any, x2: Any) -> Tensor:
    """The dot product of the flattened tensors. As NumPy's `vdot`."""
    return dot(*map(ravel, promote_factors(x1, x2)))


@operation
def inner(x1: Any, x2: Any) -> Tensor:
    """Sums products over the last axis of each. As NumPy's `inner`."""
    a, b = promote_factors(x1, x2)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@operation
def outer(x1: Any, x2: Any) -> Tensor:
    """The matrix of every product of an element of `x1` and one of `x2`. As NumPy's `outer`."""
    a, b = promote_factors(x1, x2)
    return ravel(a)[:, None] * ravel(b)


@operation
def kron(x1: Any, x2: Any) -> Tensor:
    """The Kronecker product: a block `x2` for each element of `x1`, scaled by it. As NumPy's `kron`."""
    a, b = promote_factors(x1, x2)
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape, strict=True))
    a = reshape(a, [each for size, _ in pairs for each in (size, 1)])
    b = reshape(b, [each for _, size in pairs for each in (1, size)])
    return reshape(a * b, [math.prod(pair) for pair in pairs])


@operation
def cross(x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Tensor:
    """The cross product of vectors of size 3 or 2. Two of size 2 give the third component alone. As NumPy's `cross`."""
    if axis is not None:
        axisa = axisb = axisc = axis
    first, second = promote_factors(x1, x2)
    a, b = unstack(first, axis=axisa), unstack(second, axis=axisb)
    if not {len(a), len(b)} <= {2, 3}:
        raise ValueError(f"cross expects vectors of size 2 or 3, got {len(a)} and {len(b)}")
    if len(a) == len(b) == 2:
        return a[0] * b[1] - a[1] * b[0]
    a, b = (
        each if len(each) == 3 else unstack(pad(stack(each), [(0, 1)] + [(0, 0)] * each[0].ndim)) for each in (a, b)
    )
    return stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axisc)


@operation
def block_sparse_dot(weights: Any, x: Any, input_blocks: Any, bias: Any, output_blocks: Any) -> Tensor:
    """For each sample, multiplies by only the chosen blocks of a block matrix, giving `(batch, chosen_out, out_size)`.

    Args:
        weights: `(in_blocks, out_blocks, in_size, out_size)`.
        x: `(batch, chosen_in, in_size)`: the values of the blocks that `input_blocks` names.
        input_blocks: `(batch, chosen_in)` integers.
        bias: `(out_blocks, out_size)`, or None.
        output_blocks: `(batch, chosen_out)` integers: the blocks to work out.

    Examples:
        >>> weights = np.array([10, 20, 30]).reshape(1, 3, 1, 1)
        >>> ops.block_sparse_dot(weights, [[[2]]], [[0]], None, [[2, 0]]).tolist()
        [[[60.0], [20.0]]]
    """
    weights, x = promote_floating(weights, x)
    sources, targets = as_tensor(input_blocks), as_tensor(output_blocks)
    bias = None if bias is None else as_tensor(bias, x.dtype)
    if not (
        (weights.ndim, sources.ndim, targets.ndim) == (4, 2, 2)
        and x.shape == (*sources.shape, weights.shape[2])
        and len(targets) == len(x)
        and (bias is None or bias.shape == weights.shape[1::2])
    ):
        shapes = [getattr(each, "shape", None) for each in (weights, x, sources, bias, targets)]
        raise ValueError(
            "block_sparse_dot expects shapes (in_blocks, out_blocks, in_size, out_size), (batch, chosen_in, in_size),"
            f" (batch, chosen_in), (out_blocks, out_size) and (batch, chosen_out), got {shapes}"
        )
    checks.indices("of input_blocks", sources.on_host(), weights.shape[0])
    checks.indices("of output_blocks", targets.on_host(), weights.shape[1])
    sources, targets = as_tensor(sources, "int32"), as_tensor(targets, "int32")
    chosen = weights[sources[:, None, :], targets[:, :, None]]
    depth = x.shape[1] * x.shape[2]
    y = matmul(reshape(x, (len(x), 1, 1, depth)), reshape(chosen, (*targets.shape, depth, weights.shape[3])))[:, :, 0]
    return y if bias is None else y + bias[targets]
