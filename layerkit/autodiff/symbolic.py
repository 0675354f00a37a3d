"""Symbolic tensors, which have a shape and a history and no values."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from layerkit._common import allocation, nest
from layerkit._common.checks import axis_indices, unsupported
from layerkit._common.context import context
from layerkit._common.settings import standardize_dtype
from layerkit._common.transaction import Transaction, current
from layerkit.autodiff import tf_graphs, trials
from layerkit.autodiff.annotations import inherit_origin, pass_on
from layerkit.autodiff.complex import ComplexTensor
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.precision import in_float32
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import BARE, Annotated, Annotations, Origin, Tensor, WindowMask
from layerkit.autodiff.trials import Trial
from layerkit.backend import devices

Shape = tuple[Any, ...]  # integers, and None for sizes that are not known yet
Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN = frozenset({bool, int, float, str, slice, range, type(None), type(...)})
_LAYERS_REACH = 256  # the strides and bounds inside a layer cannot be seen, and are taken to be at most this


class KerasTensor(Annotated):
    """A stand-in for a tensor, from which functional models are built."""

    sparse = ragged = False

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: Any = "float32",
        name: str | None = None,
        *,
        sparse: bool = False,
        ragged: bool = False,
    ) -> None:
        unsupported(sparse=sparse, ragged=ragged)
        if not isinstance(shape, Iterable):
            raise ValueError(f"shape must be a tuple of sizes, with None for those that are not known, got {shape!r}")
        self.shape: Shape = tuple(None if size is None else int(size) for size in shape)
        self.dtype = standardize_dtype(dtype)
        self.name = name
        self.node: Node | None = None  # the call that made it
        self.annotations = BARE
        self.is_window_mask = False  # whether it stands for a WindowMask

    def detached(self, shape: Shape | None = None, dtype: str | None = None, mask: Any = None) -> "KerasTensor":
        """One like it, annotations included, that belongs to no graph. Any of the arguments replaces its own."""
        twin, known = KerasTensor(self.shape if shape is None else shape, dtype or self.dtype), self.annotations
        masks = (known.mask, known.moved_mask) if mask is None else (mask, None)
        own, moved = nest.map_leaves(lambda each: each.detached() if isinstance(each, KerasTensor) else each, masks)
        twin.annotations, twin.is_window_mask = Annotations(own, moved, known.origin), self.is_window_mask
        return twin

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            f"{self!r} is symbolic and has no values. While you build a model, use layers and layerkit.ops on it,"
            " and put anything else in the call method of a Layer."
        )

    __array__ = __bool__ = __float__ = __int__ = numpy = _refuse

    def __repr__(self) -> str:
        return f"<KerasTensor shape={self.shape}, dtype={self.dtype}{f', name={self.name}' if self.name else ''}>"


class Node:
    """One call of a layer or an op on symbolic tensors."""

    def __init__(self, operation: Any, args: tuple[Any, ...], kwargs: dict[str, Any], outputs: Any) -> None:
        # Containers and arrays are copied, because people go on appending to, or writing in, what they have passed.
        own = nest.map_leaves(lambda leaf: leaf.copy() if type(leaf) is np.ndarray else leaf, (args, kwargs))
        self.operation, (self.args, self.kwargs) = operation, own
        self.outputs = outputs
        self.input_tensors = symbolic_leaves((args, kwargs))
        self.output_tensors = symbolic_leaves(outputs)
        for tensor in self.output_tensors:
            tensor.node = self
            if isinstance(tensor.mask, KerasTensor) and tensor.mask.node is None:
                Node(mask_of, (tensor,), {}, tensor.mask)


def mask_of(x: Tensor) -> Tensor:
    """The op behind a symbolic tensor's mask, for graphs that pass the mask on by hand."""
    return x.mask


def symbolic_leaves(structure: Any) -> list[KerasTensor]:
    return [leaf for leaf in nest.flatten(structure) if isinstance(leaf, KerasTensor)]


def is_symbolic(values: Any) -> bool:
    """Whether there is a symbolic tensor among these values, at any depth."""
    for value in values:
        if isinstance(value, KerasTensor):
            return True
        if isinstance(value, nest.CONTAINERS) and is_symbolic(value.values() if isinstance(value, dict) else value):
            return True
    return False


def _is_ordinary(values: Iterable[Any]) -> bool:
    """A quick test that clears most arguments of being symbolic, TensorFlow's or in half precision."""
    for value in values:
        if (kind := type(value)) is Tensor:
            if value.storage.dtype.itemsize == 2:
                return False
        elif kind is np.ndarray:
            if value.itemsize == 2:
                return False
        elif kind is list or kind is tuple:
            if not _is_ordinary(value):
                return False
        elif kind not in _PLAIN and (
            not isinstance(value, Tensor) or value.storage.dtype.itemsize == 2 or context.reads_as is not None
        ):
            return False
    return True


def operation(function: Function) -> Function:
    """Makes a function of tensors an op: it passes annotations on, and on symbolic tensors it becomes a node."""
    is_random = function.__module__.startswith("layerkit.random.")  # while tracing, one draw must not become a constant

    def infer(*args: Any, **kwargs: Any) -> Any:
        def run(*args: Any, **kwargs: Any) -> Any:
            with context.changed(carries_masks=True):  # as it will be when the graph runs
                return in_float32(function, pass_on, args, kwargs)

        told = _shaped_as_told(function, args, kwargs)
        return infer_outputs(run, args, kwargs, is_op=True) if told is None else told

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Any:
        if not is_random and _is_ordinary(args) and (not kwargs or _is_ordinary(kwargs.values())):
            return pass_on(function, args, kwargs)
        if is_symbolic(args) or is_symbolic(kwargs.values()):
            outputs = infer(*args, **kwargs)
            inherit_origin(outputs, (args, kwargs))
            return Node(op, args, kwargs, outputs).outputs
        if tf_graphs.is_tracing() if is_random else tf_graphs.is_being_traced((args, kwargs)):
            return tf_graphs.call_in_graph(op, infer, args, kwargs, KerasTensor)
        return in_float32(function, pass_on, args, kwargs)

    vars(op)["autograph_info__"] = None  # or TensorFlow, while it traces, tries to rewrite the op
    OPS[function.__name__] = op
    return cast(Function, op)


@functools.cache
def dropping_masks(op: Function) -> Function:
    """The op as Keras has it, whose result has no mask. It is for graphs that Keras made."""

    @functools.wraps(op)
    def variant(*args: Any, **kwargs: Any) -> Any:
        with context.changed(carries_masks=False):
            outputs = op(*args, **kwargs)
        for output in symbolic_leaves(outputs):
            output.mask, cast(Node, output.node).operation = None, variant
        return nest.map_leaves(lambda y: y.with_mask(None) if type(y) is Tensor and y.is_masked else y, outputs)

    vars(variant)["drops_masks"] = True
    return cast(Function, variant)


def sized_by_values(axis: int | None = 0, unless: str | None = None) -> Callable[[Function], Function]:
    """`operation`, for results whose size along an axis (None: whichever is 1 on zeros) depends on values.

    With the argument `unless` it does not.
    """

    def decorate(function: Function) -> Function:
        inferring = operation(function)

        @functools.wraps(function)
        def op(*args: Any, **kwargs: Any) -> Any:
            outputs = inferring(*args, **kwargs)
            for output in symbolic_leaves(outputs):
                cast(Node, output.node).operation = op
                if inspect.signature(function).bind(*args, **kwargs).arguments.get(unless or "") is None:
                    ones = [each for each, size in enumerate(output.shape) if size == 1]
                    unknown = axis_indices(ones if axis is None else axis, output.ndim)
                    output.shape = tuple(None if each in unknown else size for each, size in enumerate(output.shape))
            return outputs

        OPS[function.__name__] = op
        return cast(Function, op)

    return decorate


def infer_outputs(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], is_op: bool = False
) -> Any:
    """The symbolic result of any function of tensors, found by running it on zeros and undoing what it changed.

    It runs with several sizes in place of None, and an op also on other values. A size that differs is unknown.
    """
    leaves, rehearse = nest.flatten((args, kwargs)), functools.partial(_rehearse, function, args, kwargs)
    shapes = {id(leaf): leaf.shape for leaf in leaves if isinstance(leaf, KerasTensor)}
    first_error = None
    for tried in trials.candidates(shapes, leaves, is_op and any(map(_may_hold_sizes, leaves))):
        try:
            results = [rehearse(trial) for trial in tried]
        except (ValueError, IndexError) as error:
            first_error = first_error or error
            continue
        for trial in _further_trials(tried[0], leaves, symbolic_leaves(_generalize_all(results)), is_op):
            with contextlib.suppress(ValueError, IndexError):
                results.append(rehearse(trial))
        return _generalize_all(results)
    assert first_error is not None
    first_error.add_note("(Unknown sizes were filled in with trial values, to find the shape of the result.)")
    if is_op and not isinstance(first_error, ValueError):
        raise ValueError(*first_error.args) from first_error
    raise first_error


def _may_hold_sizes(x: Any) -> bool:
    return isinstance(x, KerasTensor) and "int" in x.dtype and x.ndim < 2


def _shaped_as_told(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> KerasTensor | None:
    """The result of `reshape` or `broadcast_to` to a shape with symbolic sizes, which no trial values would fit."""
    if function.__name__ not in ("reshape", "broadcast_to"):
        return None
    x, shape = inspect.signature(function).bind(*args, **kwargs).arguments.values()
    if isinstance(shape, KerasTensor):
        shape = [shape] * (len(shape) if shape.ndim else 1)
    if not isinstance(shape, (list, tuple)) or not is_symbolic(shape) or any(size is None for size in shape):
        return None
    sizes = [None if isinstance(size, KerasTensor) or size == -1 else size for size in shape]
    return KerasTensor(sizes, OPS["convert_to_tensor"](x).dtype)


def _further_trials(trial: Trial, leaves: list[Any], outputs: list[KerasTensor], is_op: bool) -> Iterator[Trial]:
    """Those that may show that a size which has seemed fixed is not. A layer may be costly, so it gets few."""
    inputs, is_empty = symbolic_leaves(leaves), any(0 in y.shape for y in outputs)
    most_unknown = max((x.shape.count(None) for x in inputs), default=0)
    if is_empty or (is_op and any(y.shape.count(None) < most_unknown for y in outputs)):
        reach = max(trials.numbers_among(leaves), default=1) if is_op else _LAYERS_REACH
        yield from trials.confirming(trial, {id(x): x.shape for x in inputs}, reach)
    if is_op and (is_empty or any(x.dtype == "bool" or _may_hold_sizes(x) for x in inputs)):
        yield trial._replace(value=trial.value + 1)


def is_rehearsal() -> bool:
    """Whether this call is on the zeros that stand in for symbolic tensors."""
    transaction = current()
    return transaction is not None and transaction.rehearsal


def _rehearse(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], trial: Trial) -> Any:
    def fill(leaf: Any, owner: KerasTensor | None = None) -> Any:
        if not isinstance(leaf, KerasTensor):
            return leaf
        shape = trial.filled(id(leaf if owner is None else owner), leaf.shape)
        allocation.check_tensor(shape[1:] if leaf.shape[:1] == (None,) else shape)
        if "complex" in leaf.dtype:
            part = Tensor(devices.to_device(np.zeros(shape, np.finfo(leaf.dtype).dtype)))
            return ComplexTensor(part, part)
        if leaf.dtype == "string":
            return Tensor(np.full(shape, "", object))
        values = np.full(shape, not trial.value if leaf.dtype == "bool" else trial.value, leaf.dtype)
        tensor = WindowMask(values, shifted=False) if leaf.is_window_mask else Tensor(devices.to_device(values))
        mask, moved_mask = nest.map_leaves(lambda each: fill(each, leaf), leaf.annotations[:2])
        origin = leaf.origin and Origin(leaf.origin.width or trial.other)
        tensor.annotations = Annotations(mask, moved_mask, origin, host=values)
        return tensor

    with Transaction(rehearsal=True), Paused(), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return function(*nest.map_leaves(fill, args), **nest.map_leaves(fill, kwargs))


def _generalize_all(results: list[Any]) -> Any:
    leaves = [nest.flatten(result) for result in results]
    if len({len(each) for each in leaves}) > 1:
        raise ValueError("The number of results depends on a size that is not known. Give the input a fixed one")
    return nest.pack_like(results[0], map(_generalize, zip(*leaves, strict=True)))


def _generalize(versions: Sequence[Any]) -> Any:
    """The symbolic tensor that stands for one result of each trial."""
    if not isinstance(first := versions[0], (Tensor, ComplexTensor)):
        return first
    sizes = zip(*(each.shape for each in versions), strict=True)
    symbolic = KerasTensor([each[0] if len(set(each)) == 1 else None for each in sizes], first.dtype)
    if isinstance(first, Tensor):
        symbolic.is_window_mask = isinstance(first, WindowMask)
        masks = zip(*(each.annotations[:2] for each in versions), strict=True)
        own, moved = (_generalize(mask) if all(isinstance(each, Tensor) for each in mask) else None for mask in masks)
        symbolic.annotations = Annotations(own, moved)
    return symbolic
