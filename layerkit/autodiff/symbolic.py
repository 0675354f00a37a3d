"""Symbolic tensors, which have a shape and a history and no values."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from layerkit._common import allocation, nest
from layerkit._common.checks import axis_indices, is_integer
from layerkit._common.context import context
from layerkit._common.settings import standardize_dtype
from layerkit._common.transaction import Transaction, current
from layerkit.autodiff.annotations import inherit_origin, pass_on
from layerkit.autodiff.complex import ComplexTensor
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import BARE, Annotated, Annotations, Origin, Tensor, WindowMask
from layerkit.backend import devices

Shape = tuple[Any, ...]  # integers, and None for sizes that are not known yet
Function = TypeVar("Function", bound=Callable[..., Any])


class KerasTensor(Annotated):
    """A stand-in for a tensor, from which functional models are built."""

    def __init__(self, shape: Sequence[int | None], dtype: Any = "float32", name: str | None = None) -> None:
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
        # The containers are copied, because people go on appending to a list that they have passed.
        self.operation, (self.args, self.kwargs) = operation, nest.map_leaves(lambda leaf: leaf, (args, kwargs))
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


def operation(function: Function) -> Function:
    """Makes a function of tensors an op: it passes annotations on, and on symbolic tensors it becomes a node."""

    def carrying_masks(*args: Any, **kwargs: Any) -> Any:
        with context.changed(carries_masks=True):  # as it will be when the graph runs
            return pass_on(function, args, kwargs)

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Any:
        if is_symbolic(args) or (kwargs and is_symbolic(kwargs.values())):
            is_masked = any(x.is_masked for x in symbolic_leaves((args, kwargs)))
            outputs = infer_outputs(carrying_masks if is_masked else function, args, kwargs, vary_booleans=True)
            inherit_origin(outputs, (args, kwargs))
            return Node(op, args, kwargs, outputs).outputs
        return pass_on(function, args, kwargs)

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
    """`operation`, for results whose size along an axis (None: any) depends on values, if `unless` is not given."""

    def decorate(function: Function) -> Function:
        inferring = operation(function)

        @functools.wraps(function)
        def op(*args: Any, **kwargs: Any) -> Any:
            outputs = inferring(*args, **kwargs)
            for output in symbolic_leaves(outputs):
                cast(Node, output.node).operation = op
                if inspect.signature(function).bind(*args, **kwargs).arguments.get(unless or "") is None:
                    unknown = axis_indices(axis, output.ndim)
                    output.shape = tuple(None if each in unknown else size for each, size in enumerate(output.shape))
            return outputs

        OPS[function.__name__] = op
        return cast(Function, op)

    return decorate


def infer_outputs(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], vary_booleans: bool = False
) -> Any:
    """The symbolic result of any function of tensors, found by running it on zeros and undoing what it changed.

    It runs twice, with different sizes in place of None. A size that differs between the two results is unknown.
    Booleans are true, and with `vary_booleans` false the second time, which shows the sizes that count them.
    """
    first_error = None
    for trials in _trial_sizes(args, kwargs):
        try:
            results = [_rehearse(function, args, kwargs, *sizes) for sizes in trials]
            if vary_booleans and any(leaf.dtype == "bool" for leaf in symbolic_leaves((args, kwargs))):
                results.append(_rehearse(function, args, kwargs, *trials[-1], truth=False))
        except (ValueError, IndexError) as error:
            first_error = first_error or error
        else:
            pairs = zip(nest.flatten(results[0]), nest.flatten(results[-1]), strict=True)
            return nest.pack_like(results[0], [_generalize(*pair) for pair in pairs])
    assert first_error is not None
    first_error.add_note("(Unknown sizes were filled in with trial values, to find the shape of the result.)")
    raise first_error


def is_rehearsal() -> bool:
    """Whether this call is on the zeros that stand in for symbolic tensors."""
    transaction = current()
    return transaction is not None and transaction.rehearsal


def _trial_sizes(args: Sequence[Any], kwargs: dict[str, Any]) -> Iterator[list[tuple[int, int]]]:
    """Values to try for (the first axis, any other axis). The later ones suit ops that tie None to a known size."""
    leaves = nest.flatten((args, kwargs))
    if not any(None in leaf.shape for leaf in leaves if isinstance(leaf, KerasTensor)):
        yield [(1, 1)]
        return
    yield [(2, 64), (3, 96)]
    known = [size for leaf in leaves for size in ([leaf] if is_integer(leaf) else getattr(leaf, "shape", ()))]
    for size in sorted({size for size in known if size is not None and 1 < size <= 512})[:6]:
        yield from ([(size, 64), (2 * size, 96)], [(2, size), (3, 2 * size)], [(2, size), (3, size)], [(size, size)])


def _rehearse(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], rows: int, other: int, truth: bool = True
) -> Any:
    def fill(leaf: Any) -> Any:
        if not isinstance(leaf, KerasTensor):
            return leaf
        shape = [(other if axis else rows) if size is None else size for axis, size in enumerate(leaf.shape)]
        allocation.check_tensor(shape[1:] if leaf.shape[:1] == (None,) else shape)
        if "complex" in leaf.dtype:
            part = Tensor(devices.to_device(np.zeros(shape, np.finfo(leaf.dtype).dtype)))
            return ComplexTensor(part, part)
        if leaf.dtype == "string":
            return Tensor(np.full(shape, "", object))
        values = np.full(shape, truth and leaf.dtype == "bool", leaf.dtype)
        tensor = WindowMask(values, shifted=False) if leaf.is_window_mask else Tensor(devices.to_device(values))
        mask, moved_mask = nest.map_leaves(fill, leaf.annotations[:2])
        origin = leaf.origin and Origin(leaf.origin.width or other)
        tensor.annotations = Annotations(mask, moved_mask, origin, host=values)
        return tensor

    with Transaction(rehearsal=True), Paused(), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return function(*nest.map_leaves(fill, args), **nest.map_leaves(fill, kwargs))


def _generalize(one: Any, other: Any) -> Any:
    if isinstance(one, ComplexTensor):
        return KerasTensor(_generalize(one.real, other.real).shape, one.dtype)
    if not isinstance(one, Tensor):
        return one
    shape = [size if size == twin else None for size, twin in zip(one.shape, other.shape, strict=True)]
    symbolic = KerasTensor(shape, one.dtype)
    symbolic.is_window_mask = isinstance(one, WindowMask)
    pairs = zip(one.annotations[:2], other.annotations[:2], strict=True)
    masks = [_generalize(*pair) if all(isinstance(each, Tensor) for each in pair) else None for pair in pairs]
    symbolic.annotations = Annotations(*masks)
    return symbolic
