"""Control flow, which runs as plain Python, and control over derivatives."""

import functools
import inspect
import itertools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit._common.context import context
from layerkit.autodiff import tape
from layerkit.autodiff.symbolic import KerasTensor, is_rehearsal, operation
from layerkit.autodiff.tape import GradientTape, is_recording, record, record_joint
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.ops.arrays.splitting import along, unstack
from layerkit.ops.basic.core import as_tensor, convert_to_tensor, zeros, zeros_like
from layerkit.ops.basic.shapes import broadcast_to, concatenate, flip, reshape, stack, unbroadcast

__all__ = [
    "cond", "switch", "while_loop", "fori_loop", "scan", "associative_scan", "map", "vectorized_map", "vectorize",
    "custom_gradient", "grad", "jvp",
]  # fmt: skip

_REHEARSED_ITERATIONS = 100  # on the zeros that stand in for symbolic tensors, a loop may never end


def _tensors(structure: Any) -> Any:
    return nest.map_leaves(lambda leaf: leaf if leaf is None else convert_to_tensor(leaf), structure)


def _scalar(argument: str, value: Any) -> Any:
    if (tensor := as_tensor(value)).size != 1:
        raise ValueError(f"{argument} must be a single value, got shape {tensor.shape}. To choose by element use where")
    return tensor.item()


def _chosen(index: Any, count: int) -> int:
    return min(max(int(_scalar("The choice of a branch", index)), 0), count - 1)


@operation
def pick_branch(index: Any, results: Sequence[Any]) -> Any:
    """A branch in a graph. Every result has been computed, and gradients reach the chosen one alone."""
    results = _tensors(list(results))
    forms = [nest.map_leaves(lambda leaf: f"{leaf.dtype}{leaf.shape}", result) for result in results]
    if any(form != forms[0] for form in forms):
        raise ValueError(f"In a functional model all branches must give the same shapes and types, got {forms}")
    return results[_chosen(index, len(results))]


def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any]) -> Any:
    """`true_fn()` if `pred` holds, and otherwise `false_fn()`.

    Args:
        pred: A single value. If it is symbolic, both functions run and the model keeps one result.
        true_fn: A function of no arguments.
        false_fn: Another.

    Examples:
        >>> ops.cond(ops.sum([1, 2]) > 2, lambda: "many", lambda: "few")
        'many'
    """
    if isinstance(pred, KerasTensor):
        return pick_branch(pred.astype("bool"), [false_fn(), true_fn()])
    return true_fn() if _scalar("pred", pred) else false_fn()


def switch(index: Any, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """`branches[index](*operands)`.

    Args:
        index: A single integer. One out of range takes the nearest branch.
        branches: The functions to choose from.
        *operands: Their arguments.

    Examples:
        >>> ops.switch(1, [ops.negative, ops.square], 3).item()
        9
    """
    if isinstance(index, KerasTensor):
        return pick_branch(index, [branch(*operands) for branch in branches])
    return branches[_chosen(index, len(branches))](*operands)


@operation
def while_loop(
    cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Any, maximum_iterations: int | None = None
) -> Any:
    """Replaces the loop's variables with `body(*variables)` for as long as `cond(*variables)` holds.

    Args:
        cond: A function of the variables that gives a single truth value.
        body: A function of the variables that gives their next values.
        loop_vars: Their first values: a tensor, or a list or tuple.
        maximum_iterations: The most rounds to run. None means no limit.

    Examples:
        >>> ops.while_loop(lambda x: x < 100, lambda x: 2 * x, 1).item()
        128
    """
    is_sequence = isinstance(loop_vars, (list, tuple))
    state = tuple(_tensors(loop_vars if is_sequence else [loop_vars]))
    limit = _REHEARSED_ITERATIONS if maximum_iterations is None and is_rehearsal() else maximum_iterations
    for _ in itertools.count() if limit is None else range(limit):
        if not _scalar("The result of cond", cond(*state)):
            break
        result = body(*state)
        following = tuple(_tensors(result if is_sequence and isinstance(result, (list, tuple)) else [result]))
        if len(following) != len(state):
            raise ValueError(f"body must return the loop's {len(state)} variables, got {len(following)}")
        state = following
    return state if is_sequence else state[0]


@operation
def fori_loop(lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any) -> Any:
    """Replaces a value with `body_fun(i, value)` for each `i` in a range.

    Args:
        lower: The first `i`.
        upper: One more than the last.
        body_fun: A function of `i` and the value that gives the next value.
        init_val: The first value.

    Examples:
        >>> ops.fori_loop(1, 5, lambda i, product: product * i, 1).item()
        24
    """
    value = _tensors(init_val)
    for index in range(lower, upper):
        value = body_fun(as_tensor(index), value)
    return value


def _length(leaves: list[Tensor], axis: int = 0, given: int | None = None) -> int:
    lengths = {leaf.shape[checks.axis_index(axis, leaf.ndim)] for leaf in leaves} | {given} - {None}
    if len(lengths) != 1:
        raise ValueError(f"Expected one length to loop over, got shapes {[x.shape for x in leaves]} and length={given}")
    return int(lengths.pop() or 0)


def _zip(function: Callable[..., Any], *structures: Any) -> Any:
    """Applies a function to the leaves that lie in the same place in several nests."""
    columns = zip(*(nest.flatten(structure) for structure in structures), strict=True)
    return nest.pack_like(structures[0], [None if column[0] is None else function(*column) for column in columns])


@operation
def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each `x` along the first axis. Returns the last carry and the stacked `y`.

    Args:
        f: A function of the carry and a slice, that gives the next carry and an output.
        init: The first carry.
        xs: A tensor or a nest of them, or None.
        length: The number of steps, if there is no `xs`.
        reverse: Whether to start at the end. The outputs keep the order of `xs`.
        unroll: A hint for compilers, which changes nothing.

    Examples:
        >>> total, before = ops.scan(lambda total, x: (total + x, total), 0, np.array([1, 2, 3]))
        >>> total.item(), before.tolist()
        (6, [0, 1, 3])
    """
    carry, xs = _tensors(init), _tensors(xs)
    count = _length([leaf for leaf in nest.flatten(xs) if leaf is not None], given=length)
    if count == 0:  # one step on zeros shows what the results would look like
        _, y = f(carry, _zip(lambda leaf: zeros(leaf.shape[1:], leaf.dtype), xs))
        return carry, _zip(lambda leaf: stack([leaf])[:0], y)
    columns = [[None] * count if leaf is None else unstack(leaf) for leaf in nest.flatten(xs)]
    ys: list[Any] = [None] * count
    for step in reversed(range(count)) if reverse else range(count):
        carry, ys[step] = f(carry, nest.pack_like(xs, [column[step] for column in columns]))
    return carry, _zip(lambda *leaves: stack(leaves), *ys)


@operation
def map(f: Callable[[Any], Any], xs: Any) -> Any:
    """The stacked results of `f` on each slice along the first axis.

    Args:
        f: A function of one slice.
        xs: A tensor, or a nest of them.

    Examples:
        >>> ops.map(ops.sum, np.array([[1, 2], [3, 4]])).tolist()
        [3, 7]
    """
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


@operation
def vectorized_map(function: Callable[[Any], Any], elements: Any) -> Any:
    """The same as `map`: it is a loop, so ops on the whole batch are faster.

    Args:
        function: A function of one slice.
        elements: A tensor, or a nest of them.

    Examples:
        >>> ops.vectorized_map(lambda pair: pair[0] * pair[1], [np.array([1, 2]), np.array([3, 4])]).tolist()
        [3, 8]
    """
    return map(function, elements)


@operation
def associative_scan(f: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """The running results of an associative `f` along an axis, in a logarithmic number of calls.

    Args:
        f: A function that combines earlier slices with later ones, many at once.
        elems: A tensor, or a nest of them.
        reverse: Whether to start at the end.
        axis: The axis to run along.

    Examples:
        >>> ops.associative_scan(ops.maximum, np.array([1, 3, 2, 5])).tolist()
        [1, 3, 3, 5]
    """
    elems, reach = _tensors(elems), 1
    if reverse:
        turn = functools.partial(flip, axis=axis)
        return _zip(turn, associative_scan(f, _zip(turn, elems), axis=axis))

    def cut(start: int | None, stop: int | None) -> Any:
        return _zip(lambda leaf: leaf[along(axis % leaf.ndim, slice(start, stop))], elems)

    while reach < _length(nest.flatten(elems), axis):
        elems = _zip(lambda *parts: concatenate(parts, axis), cut(None, reach), f(cut(None, -reach), cut(reach, None)))
        reach *= 2
    return elems


def vectorize(pyfunc: Callable[..., Any], *, excluded: Any = None, signature: str | None = None) -> Callable[..., Any]:
    """As NumPy's `vectorize`: a loop, which keeps gradients."""
    if not callable(pyfunc):
        raise ValueError(f"pyfunc must be a function, got {pyfunc!r}")
    if signature is not None and signature.count("->") != 1:
        raise ValueError(f"signature must be such as '(m,n),(n)->(m)', got {signature!r}")
    cores = [len(re.findall(r"\w+", each)) for each in re.findall(r"\(.*?\)", (signature or "").partition("->")[0])]

    def vectorized(*args: Any, **kwargs: Any) -> Any:
        places = [place for place in range(len(args)) if place not in (excluded or ())]
        tensors, ranks = [as_tensor(args[place]) for place in places], cores if signature else [0] * len(places)
        if len(ranks) != len(tensors) or any(x.ndim < rank for x, rank in zip(tensors, ranks, strict=True)):
            raise ValueError(f"Expected arguments that fit {signature!r}, got shapes {[x.shape for x in tensors]}")
        inner = [x.shape[x.ndim - rank :] for x, rank in zip(tensors, ranks, strict=True)]
        outer = np.broadcast_shapes(*(x.shape[: x.ndim - rank] for x, rank in zip(tensors, ranks, strict=True)))
        rows = [
            reshape(broadcast_to(x, (*outer, *core)), (math.prod(outer), *core))
            for x, core in zip(tensors, inner, strict=True)
        ]

        def call(row: list[Tensor]) -> Any:
            given = dict(enumerate(args)) | dict(zip(places, row, strict=True))
            return pyfunc(*given.values(), **kwargs)

        return _zip(lambda y: reshape(y, (*outer, *y.shape[1:])), map(call, rows))

    return functools.wraps(pyfunc)(operation(vectorized))


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for a function that returns its result and a function that gives its gradient.

    That one takes the gradient of each result, and returns one for each positional argument. If `f` reads trainable
    variables, it also takes their list as `variables`, and returns `(for the arguments, for the variables)`.

    Args:
        f: The function to decorate.

    Examples:
        >>> straight_through = ops.custom_gradient(lambda x: (ops.round(x), lambda upstream: upstream))
        >>> straight_through(0.3).item(), ops.grad(straight_through)(0.3).item()
        (0.0, 1.0)
    """

    def with_gradient(*args: Any, **kwargs: Any) -> Any:
        args = nest.map_leaves(lambda x: as_tensor(x) if isinstance(x, Tensor) or devices.is_array(x) else x, args)
        if not is_recording():
            return f(*args, **kwargs)[0]
        # The open tapes see the inside too, so that what the gradient function refers to has derivatives of its own.
        with GradientTape() as inside, context.changed(has_escaped=None):  # NumPy cuts no gradient here
            result, gradient_function = f(*args, **kwargs)
        variables, leaves = list(inside.watched_variables()), nest.flatten(args)
        parameters = inspect.signature(gradient_function).parameters
        if variables and not {"variables", "kwargs"} & set(parameters):
            raise ValueError(
                f"The function under custom_gradient reads the variables {[each.path for each in variables]}. Pass them"
                " as arguments, or give its gradient function a `variables` argument"
            )
        outputs = [as_tensor(leaf) for leaf in nest.flatten(result)]
        inputs = [leaf for leaf in leaves if isinstance(leaf, Tensor)] + [as_tensor(each) for each in variables]

        def rule(upstream: list[Any], _: list[bool]) -> list[Tensor | None]:
            upstream = [zeros_like(y) if g is None else g for g, y in zip(upstream, outputs, strict=True)]
            options: dict[str, Any] = {"variables": variables} if variables else {}
            if "upstream" in parameters and parameters["upstream"].kind is inspect.Parameter.KEYWORD_ONLY:
                found = gradient_function(*args, upstream=nest.pack_like(result, upstream), **options)
            else:
                found = gradient_function(*upstream, **options)
            found, for_variables = found if variables else (found, [])
            found = nest.flatten(found)
            if len(found) == len(leaves):
                found = [g for g, leaf in zip(found, leaves, strict=True) if isinstance(leaf, Tensor)]
            if len(found := found + nest.flatten(for_variables)) != len(inputs):
                raise ValueError(f"A custom gradient must return {len(inputs)} gradients, got {len(found)}")
            return [_fitted(gradient, source) for gradient, source in zip(found, inputs, strict=True)]

        return nest.pack_like(result, record_joint([y.data for y in outputs], inputs, rule))

    # `operation` lists an op under its name, which a user's function must not take from a built-in one.
    return functools.wraps(f)(operation(with_gradient))


def _fitted(gradient: Any, source: Tensor) -> Tensor | None:
    if gradient is None or "float" not in source.dtype:
        return None
    gradient = as_tensor(gradient, source.dtype)
    pairs = zip(source.shape[::-1], gradient.shape[::-1], strict=False)
    if gradient.ndim < source.ndim or any(own not in (1, given) for own, given in pairs):
        raise ValueError(f"A custom gradient must have its argument's shape {source.shape}, got {gradient.shape}")
    return unbroadcast(gradient, source.shape)


def grad(f: Callable[..., Any], argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the gradient of the sum of `f`.

    Args:
        f: A function of float tensors.
        argnums: The position of the argument to differentiate by. Several give a tuple of gradients.

    Examples:
        >>> ops.grad(lambda x: x * x)(np.array([1.0, 3.0])).tolist()
        [2.0, 6.0]
    """

    def fresh(leaf: Any) -> Tensor:
        x = convert_to_tensor(leaf)  # a key of its own, in case it is also another argument
        if "float" not in x.dtype:
            raise ValueError(f"grad differentiates by floats, got {x.dtype}")
        return record(x.data, (x, lambda g: g)).with_mask(x.mask)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        places = checks.axis_indices(argnums, len(args))
        args = tuple(nest.map_leaves(fresh, arg) if place in places else arg for place, arg in enumerate(args))
        sources = tuple(args[place] for place in places)
        with GradientTape(watch_accessed_variables=False) as recorder:
            recorder.watch(sources)
            result = _tensors(f(*args, **kwargs))
        return recorder.gradient(result, sources[0] if checks.is_integer(argnums) else sources, None, "zero")

    return gradient


@operation
def jvp(fun: Callable[..., Any], primals: Any, tangents: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """A function's result, and its derivative in one direction.

    Args:
        fun: A function of float tensors.
        primals: Its arguments.
        tangents: The direction: a change for each argument.
        has_aux: Whether `fun` returns a second result, which is passed on as the third.

    Examples:
        >>> [each.item() for each in ops.jvp(ops.square, [3.0], [0.5])]
        [9.0, 3.0]
    """
    if not has_aux:
        return tape.jvp(fun, primals, tangents)
    extras = []

    def first(*args: Any) -> Any:
        result, extra = fun(*args)
        extras.append(extra)
        return result

    return *tape.jvp(first, primals, tangents), extras[0]
