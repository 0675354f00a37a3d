"""Where an op puts the steps of padded sequences, and so what its result's mask is.

Masks are worked on in a form that broadcasts against their tensor, and so can lie along any of its axes.
"""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import nest
from layerkit._common.checks import axis_indices
from layerkit._common.context import context
from layerkit.autodiff.tensor import Annotations, JoinedMask, Tensor, WindowMask
from layerkit.backend import devices

# These only pick and arrange the elements of their first argument, so running them on numbered steps shows the way.
REARRANGING = frozenset({
    "reshape", "ravel", "transpose", "matrix_transpose", "moveaxis", "swapaxes", "expand_dims", "squeeze", "rearrange",
    "broadcast_to", "get_item", "take", "take_along_axis", "slice", "repeat", "tile", "roll", "flip", "fliplr",
    "flipud", "rot90", "split", "array_split", "hsplit", "vsplit", "dsplit", "unstack", "diagonal", "depth_to_space",
    "space_to_depth",
})  # fmt: skip
JOINING = frozenset({"concatenate", "append", "stack", "hstack", "vstack", "dstack", "column_stack"})
# These leave the masks to the ops in the functions that they are given.
CALLING = frozenset({"pick_branch", "while_loop", "fori_loop", "scan", "map", "vectorized_map", "associative_scan"})
# Along their axis, these put steps in an order that depends on values.
_REORDERING = frozenset({"sort", "argsort", "argpartition", "partition", "top_k", "shuffle", "k_max_pool"})
# The ops of these modules read neighbouring steps, padding among them.
_MIXING_MODULES = ("convolution", "pooling", "ctc", "filters", "patches", "resampling", "warping", "solving")


class Steps(NamedTuple):
    """A tensor's mask."""

    real: np.ndarray  # it has as many axes as the tensor, and size 1 along those that hold no steps
    axes: frozenset[int]  # those that hold samples and steps
    source: Tensor  # the mask that it was made from


def steps_of(x: Any) -> Steps | None:
    if not isinstance(x, Tensor):
        return None
    if (moved := x.annotations.moved_mask) is not None:
        return Steps(moved.on_host(), _long_axes(moved.shape), moved)
    if not isinstance(mask := x.mask, Tensor) or mask.shape != x.shape[: mask.ndim]:
        return None
    real = mask.on_host().astype(bool, copy=False)
    return Steps(real.reshape(real.shape + (1,) * (x.ndim - real.ndim)), frozenset(range(real.ndim)), mask)


def _long_axes(shape: tuple[int, ...]) -> frozenset[int]:
    return frozenset(axis for axis, size in enumerate(shape) if size != 1)


def is_of_rows(real: np.ndarray) -> bool:
    """Whether it tells no steps apart, as the mask of `x[:, 3]` does not."""
    return _long_axes(real.shape) <= {0}


def _fits(real: np.ndarray, shape: tuple[int, ...]) -> bool:
    return real.ndim == len(shape) and all(size in (1, full) for size, full in zip(real.shape, shape, strict=True))


def with_steps(y: Tensor, real: np.ndarray | None, sources: Sequence[Tensor]) -> Tensor:
    """`y` with a mask that broadcasts against it. Layers see it spread over the leading axes, unless it is of rows."""
    if real is None or y.ndim < 2 or not _fits(real, y.shape):
        return y.with_mask(None) if y.is_masked else y
    rank = max(2, 1 + max(_long_axes(real.shape), default=0))
    leading = real.reshape(real.shape[:rank])
    if leading.shape == y.shape[:rank]:
        return y.with_mask(_as_mask(leading, sources))
    spread = None if is_of_rows(real) else _as_mask(np.broadcast_to(leading, y.shape[:rank]), sources)
    return y.annotated(mask=spread, moved_mask=_as_mask(real, sources))


def _as_mask(real: np.ndarray, sources: Sequence[Tensor]) -> Tensor:
    if len(sources) == 1 and sources[0].shape == real.shape and np.array_equal(sources[0].on_host(), real):
        return sources[0]
    real = np.ascontiguousarray(real)
    if windowed := [source for source in sources if isinstance(source, WindowMask)]:
        return WindowMask(real, any(source.shifted for source in windowed))
    return Tensor(devices.to_device(real), annotations=Annotations(host=real))


def kept_in_place(y: Tensor, x: Tensor) -> Tensor:
    """`y` with the mask of `x`, if it can hold the same steps."""
    steps = steps_of(x)
    return y if steps is None else with_steps(y, _in_place(steps, y.ndim), [steps.source])


def carried(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> Any:
    """The result of an op's function, with the masks that follow from those of its arguments."""
    name, results = function.__name__, [leaf for leaf in nest.flatten(result) if isinstance(leaf, Tensor)]
    operands = [leaf for leaf in nest.flatten((args, kwargs)) if isinstance(leaf, Tensor)]
    found = list(filter(None, map(steps_of, operands)))
    sources = list({id(steps.source): steps.source for steps in found}.values())
    if _mixes_steps(found, name):
        return nest.map_leaves(lambda y: _as_mixed(y, name) if isinstance(y, Tensor) else y, result)
    call = signature_of(function).bind(*args, **kwargs)
    call.apply_defaults()
    reals: Sequence[np.ndarray | None]
    is_mixing = function.__module__.endswith(_MIXING_MODULES) or name == "lu_factor"  # which swaps rows
    if not sources or is_mixing:
        reals = [None] * len(results)
    elif name in REARRANGING:
        reals = _rearranged(function, call) or [None] * len(results)
    elif name in JOINING:
        reals = [_joined(name, call.arguments, results[0])]
    elif name == "pad":
        reals = [_padded(**call.arguments)]
    elif name in SUBSCRIPTS:
        reals = [_contracted(*SUBSCRIPTS[name](*call.args), results[0])]
    elif name == "diff":
        reals = [_differenced(**call.arguments)]
    else:
        reals = [_computed(name, call.arguments, operands, y) for y in results]
    # Once an op has summed the steps or picked among them, a layer's result may well be no sequence.
    is_ended = any(real is None or is_of_rows(real) for real in reals)
    context.masks_taken += is_ended and not is_mixing and name not in _REORDERING
    masked = (with_steps(y, real, sources) for y, real in zip(results, reals, strict=True))
    if any(x.annotations.is_masked_by_hand for x in operands) or _applies_mask(name, call.args):
        masked = (y.annotated(is_masked_by_hand=True) if y.is_masked else y for y in masked)
    if name == "concatenate" and call.arguments["axis"] in (1, 1 - result.ndim):
        return _with_gaps_marked(next(masked), call.args[0])
    return nest.map_leaves(lambda leaf: next(masked) if isinstance(leaf, Tensor) else leaf, result)


signature_of = functools.cache(inspect.signature)


class _MixedRows(Tensor):
    """The mask of what was computed from several single steps, such as a loop's state. It hides nothing."""

    __slots__ = ()


def _mixes_steps(found: Sequence[Steps], name: str) -> bool:
    if not all(steps.axes <= {0} for steps in found):
        return False
    if any(type(steps.source) is _MixedRows for steps in found):
        return True
    rows = [steps.real.ravel() for steps in found]
    return name not in JOINING and any(not np.array_equal(each, rows[0]) for each in rows[1:])


def _as_mixed(y: Tensor, name: str) -> Tensor:
    """Stacked, such states are a sequence of which only their author knows the real steps."""
    if y.ndim < 2 or name == "stack":
        return y.with_mask(None)
    real = np.ones((1,) * y.ndim, bool)
    return y.annotated(mask=None, moved_mask=_MixedRows(devices.to_device(real), annotations=Annotations(host=real)))


def _applies_mask(name: str, args: Sequence[Any]) -> bool:
    """Whether this is `x * mask`, `where(mask, x, ...)` or `x + penalty`, with a mask of the padding."""
    if name not in ("multiply", "where", "add", "subtract"):
        return False
    steps = next(filter(None, map(steps_of, args[name == "where" :])), None)
    if steps is None or steps.real.all():
        return False
    for given in args[:1] if name == "where" else args:
        if not isinstance(given, (Tensor, np.ndarray)) or not _fits(steps.real, np.shape(given)):
            continue
        if name == "where" or (given.shape == steps.real.shape and steps_of(given) is None):
            flags = np.asarray(given.on_host() if isinstance(given, Tensor) else given, bool)
            # It marks the padding, or is false there. A mask of the targets may hide more steps than the inputs'.
            if (flags != steps.real).all() or (flags.any() and not (flags & ~steps.real).any()):
                return True
    return False


def _rearranged(function: Callable[..., Any], call: inspect.BoundArguments) -> Sequence[np.ndarray | None] | None:
    x = call.args[0]
    if (steps := steps_of(x)) is None:
        return None
    numbers = np.arange(steps.real.size, dtype="int32").reshape(steps.real.shape)
    numbered = Tensor(devices.namespace().broadcast_to(devices.to_device(numbers), x.shape))
    moved = nest.flatten(function(numbered, *call.args[1:], **call.kwargs))
    return [steps.real.reshape(-1)[_without_repeats(each.on_host())] for each in moved]


def _without_repeats(numbers: np.ndarray) -> np.ndarray:
    """The smallest array that broadcasts to this one."""
    for axis in reversed(range(numbers.ndim)):
        first = numbers[(slice(None),) * axis + (slice(1),)]
        if not numbers.strides[axis] or (numbers == first).all():
            numbers = first
    return numbers


def _joined(name: str, arguments: dict[str, Any], y: Tensor) -> np.ndarray | None:
    parts = [arguments["x1"], arguments["x2"]] if name == "append" else list(next(iter(arguments.values())))
    axis = arguments.get("axis", {"vstack": 0, "dstack": 2}.get(name, 1))
    found, shapes = [steps_of(part) for part in parts], [tuple(np.shape(part)) for part in parts]
    if axis is None or len({len(shape) for shape in shapes}) > 1 or not any(found):
        return None
    axis %= y.ndim
    if is_stacked := len(shapes[0]) < y.ndim:
        shapes = [(*shape[:axis], 1, *shape[axis:]) for shape in shapes]
    reals = [steps and (np.expand_dims(steps.real, axis) if is_stacked else steps.real) for steps in found]
    if not any(steps and (axis < max(steps.axes, default=0) if is_stacked else axis in steps.axes) for steps in found):
        return _real_in_all([(real, steps.source) for real, steps in zip(reals, found, strict=True) if steps])  # type: ignore[misc]
    # Joined along the steps. What had no mask, such as a class token, is real.
    sizes = np.max([real.shape for real in reals if real is not None], 0)
    pieces = [
        np.broadcast_to(True if real is None else real, (*sizes[:axis], shape[axis], *sizes[axis + 1 :]))
        for real, shape in zip(reals, shapes, strict=True)
    ]
    return np.concatenate(pieces, axis)


def _with_gaps_marked(y: Tensor, parts: Sequence[Any]) -> Tensor:
    """Tells windows which of the masked steps in joined sequences are the padding between the parts."""
    if y.mask is None or y.mask.ndim != 2 or isinstance(y.mask, WindowMask):
        return y

    def inside(part: Any) -> np.ndarray:
        if isinstance(mask := getattr(part, "mask", None), JoinedMask):
            return mask.inside
        real = mask.on_host().astype(bool) if isinstance(mask, Tensor) else np.ones(np.shape(part)[:2], bool)
        return np.maximum.accumulate(real, 1) & np.maximum.accumulate(real[:, ::-1], 1)[:, ::-1]

    return y.with_mask(JoinedMask(y.mask.on_host(), np.concatenate(list(map(inside, parts)), 1)))


def _padded(x: Tensor, pad_width: Any, mode: str = "constant", **_: Any) -> np.ndarray | None:
    """New steps of a constant are real, as they would be beside an unpadded sample."""
    if (steps := steps_of(x)) is None:
        return None
    widths = np.broadcast_to(np.asarray(pad_width), (x.ndim, 2)) * [[axis in steps.axes] for axis in range(x.ndim)]
    return np.pad(steps.real, widths, mode, **({"constant_values": True} if mode == "constant" else {}))  # type: ignore[call-overload]


def _differenced(a: Tensor, n: int, axis: int) -> np.ndarray | None:
    if (steps := steps_of(a)) is None or axis % a.ndim not in steps.axes:
        return steps and steps.real
    real = np.moveaxis(steps.real, axis, 0)
    for _ in range(n):
        real = real[1:] & real[:-1]
    return np.moveaxis(real, 0, axis)


Subscripts = tuple[Sequence[Any], list[list[Any]], list[Any]]  # the operands, their axes' labels, and the result's


def _einsum_subscripts(subscripts: str, *operands: Any) -> Subscripts:
    terms, arrow, output = subscripts.replace(" ", "").partition("->")
    if not arrow:
        output = "..." + "".join(sorted(c for c in terms if c.isalpha() and terms.count(c) == 1))

    def labels(term: str, unnamed: int) -> list[Any]:
        before, dots, after = term.partition("...")
        return [*before, *(range(-unnamed, 0) if dots else ()), *after]

    counts = [np.ndim(x) - len(term.replace("...", "")) for term, x in zip(terms.split(","), operands, strict=True)]
    return operands, list(map(labels, terms.split(","), counts)), labels(output, max(counts))


def _matmul_subscripts(a: Any, b: Any) -> Subscripts:
    rows, columns = "i" * (np.ndim(a) > 1), "k" * (np.ndim(b) > 1)
    return _einsum_subscripts(f"...{rows}j,...j{columns}->...{rows}{columns}", a, b)


def _tensordot_subscripts(a: Any, b: Any, axes: Any) -> Subscripts:
    summed = axes if isinstance(axes, (list, tuple)) else (range(-axes, 0), range(axes))
    labels = [[(side, axis) for axis in range(np.ndim(x))] for side, x in enumerate((a, b))]
    gone = {(side, axis) for side, x in enumerate((a, b)) for axis in axis_indices(summed[side], np.ndim(x))}
    return (a, b), labels, [label for label in labels[0] + labels[1] if label not in gone]


def _dot_subscripts(a: Any, b: Any, axis: int) -> Subscripts:
    return _tensordot_subscripts(a, b, (-1, max(axis, -np.ndim(b))) if np.ndim(a) and np.ndim(b) else 0)


SUBSCRIPTS: dict[str, Callable[..., Subscripts]] = {
    "einsum": _einsum_subscripts,
    "matmul": _matmul_subscripts,
    "tensordot": _tensordot_subscripts,
    "dot": lambda a, b: _dot_subscripts(a, b, -2),
    "inner": lambda a, b: _dot_subscripts(a, b, -1),
    "dot_product_attention": lambda query, *_: _einsum_subscripts("...->...", query),
}


def _contracted(operands: Sequence[Any], labels: list[list[Any]], output: list[Any], y: Tensor) -> np.ndarray | None:
    """The masks of the operands whose steps are not summed over: of attention's scores, both queries' and keys'."""
    found: list[np.ndarray] = []
    for x, own in zip(operands, labels, strict=True):
        if not (steps := steps_of(x)) or len(set(own)) < len(own):
            continue
        summed = tuple(axis for axis, label in enumerate(own) if label not in output)
        axes = steps.axes | {0}  # a batch of one does not show in a moved mask
        if len(axes.difference(summed)) >= min(2, len(axes)) and not (found and is_of_rows(steps.real)):
            order = [own.index(label) for label in output if label in own]
            real = np.asarray(steps.real.any(summed, keepdims=True)).transpose([*order, *summed])
            found.append(real.reshape([steps.real.shape[own.index(label)] if label in own else 1 for label in output]))
    return functools.reduce(np.logical_and, found) if found else None


def _computed(name: str, arguments: dict[str, Any], operands: list[Tensor], y: Tensor) -> np.ndarray | None:
    """For every other op: steps stay in their place, unless the op works along them and changes their number."""
    found = []
    for x in operands:
        if (steps := steps_of(x)) is None:
            continue
        real: np.ndarray | None = steps.real
        if keys := [key for key in ("axis", "axes", "axis1", "axis2") if key in arguments]:
            real = _along_axes(name, [arguments[key] for key in keys], x, steps, y)
        elif y.ndim > x.ndim and any(getattr(other, "ndim", 0) == y.ndim for other in arguments.values()):
            real = steps.real.reshape((1,) * (y.ndim - x.ndim) + steps.real.shape)  # it was broadcast
        elif y.ndim != x.ndim:
            real = _in_place(steps, y.ndim)
        # One step that is spread over all of them, such as the first, says nothing of which are real.
        added = max(y.ndim - x.ndim, 0) if real is not None and real.shape[-x.ndim :] == steps.real.shape else 0
        is_spread = y.ndim - added == x.ndim and any(x.shape[a] == 1 != y.shape[a + added] for a in steps.axes)
        if real is not None and _fits(real, y.shape) and not is_spread:
            found.append((real, steps.source))
    return _real_in_all(found)


def _along_axes(name: str, given: list[Any], x: Tensor, steps: Steps, y: Tensor) -> np.ndarray | None:
    if name == "one_hot":
        return np.expand_dims(steps.real, given[0])
    try:
        axes = tuple({axis for each in given for axis in axis_indices(each, x.ndim)})
    except ValueError:  # they are axes of another operand
        return None
    real = steps.real
    if along_steps := steps.axes.intersection(axes):
        if name in _REORDERING:
            return None
        if any(y.shape[axis : axis + 1] != x.shape[axis : axis + 1] for axis in along_steps) or y.ndim != x.ndim:
            if len((steps.axes | {0}) - along_steps) < 2 or y.size * math.prod(x.shape[a] for a in axes) != x.size:
                return None
            real = np.asarray(real.any(axes, keepdims=True))  # such as the words of each sentence of a document
    if y.ndim == x.ndim - len(axes):
        return real.squeeze(axes)
    return _in_place(steps._replace(real=real), y.ndim)


def _in_place(steps: Steps, rank: int) -> np.ndarray | None:
    """The mask for a result that has more or fewer axes after the steps."""
    shape = steps.real.shape
    if max(steps.axes, default=0) >= rank:
        return None
    return steps.real.reshape(shape[:rank] + (1,) * (rank - len(shape)))


def _real_in_all(found: list[tuple[np.ndarray, Tensor]]) -> np.ndarray | None:
    """A step is real if all that it was computed from is."""
    if not found:
        return None
    first = found[0][0]
    is_shifted = any(isinstance(source, WindowMask) and source.shifted for _, source in found)
    if is_shifted and any(real.shape == first.shape and not np.array_equal(real, first) for real, _ in found):
        raise ValueError(
            "The steps of these masked sequences no longer line up: a convolution or pooling has moved one to the"
            " left. Merge them with a layer such as layers.Add, which aligns them."
        )
    return functools.reduce(np.logical_and, [real for real, _ in found])
