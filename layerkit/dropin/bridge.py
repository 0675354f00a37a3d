"""Connects an installed TensorFlow to layerkit, for a script that uses both.

A function of TensorFlow's that is given a tensor of ours runs under a tape of TensorFlow's, and becomes one op on our
tapes. So it means just what it does in TensorFlow. Given none, it is called as it is.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit._common import nest
from layerkit.autodiff.operators import TensorLike
from layerkit.autodiff.symbolic import is_symbolic, operation
from layerkit.autodiff.tape import is_followed, is_recording, record_joint
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend import devices
from layerkit.dropin import eager
from layerkit.formats.old import tensorflow_functions
from layerkit.ops.basic.core import as_tensor

_NAMESPACES = ("math", "nn", "linalg", "image", "signal", "random", "debugging", "summary", "experimental.numpy")
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OPERATORS = (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_COMPARISONS, "neg", "abs", "getitem")
_PARTS = "_layerkit_parts"  # on a complex tensor, which layerkit has not: its real and imaginary parts, stacked

tf: Any = None
_Tape: Any = None  # TensorFlow's own


def connect(tensorflow: Any) -> None:
    global tf, _Tape
    tf, _Tape = tensorflow, tensorflow.GradientTape
    layerkit = sys.modules["layerkit"]
    for root in (tf, tf.compat.v1, tf.compat.v2):
        root.keras = layerkit
    for name in eager.KERAS_MODULES:
        setattr(tf, name, getattr(layerkit, name))

    replaced = {
        "GradientTape": _tape_class(),
        "Variable": _variable_class(tf.Variable),
        "function": _decorator(tf.function, lambda func: eager.with_tensors(func, tf.constant)),
        "custom_gradient": _decorator(tf.custom_gradient, eager.custom_gradient),
        "cond": _when_eager(eager.cond, tf.cond),
        "while_loop": _when_eager(eager.while_loop, tf.while_loop),
        **{
            name: _when_eager(eager.mapping(_bridged(tf.stack)), getattr(tf, name))
            for name in ("map_fn", "vectorized_map")
        },
    }
    _bridge_functions(tf, "")
    for path in _NAMESPACES:
        module = functools.reduce(getattr, path.split("."), tf)
        _bridge_functions(module, f"{path}.")
        sys.modules[f"tensorflow.{path}"] = module  # or importing it by that name would make a second copy
    vars(tf).update(replaced)
    eager.adopt_activations(tf)
    for name in _OPERATORS:
        setattr(tf.Tensor, f"__{name}__", _bridged(getattr(tf.Tensor, f"__{name}__")))
    tf.register_tensor_conversion_function(Tensor, _convert_elsewhere)
    autograph = sys.modules["tensorflow.python.autograph.core.config"]
    vars(autograph)["CONVERSION_RULES"] += (autograph.DoNotConvert("layerkit"),)  # as Keras's source is spared


def _bridge_functions(module: Any, prefix: str) -> None:
    functions = {name: each for name, each in vars(module).items() if inspect.isfunction(each) and name[0] != "_"}
    vars(module).update({name: _bridged(function, prefix + name) for name, function in functions.items()})


def _is_ours(value: Any) -> bool:
    return isinstance(value, TensorLike) or (
        isinstance(value, tf.Tensor) and (hasattr(value, eager.TWIN) or hasattr(value, _PARTS))
    )


def _bridged(function: Callable[..., Any], symbol: str = "") -> Callable[..., Any]:
    @functools.wraps(function)
    def bridged(*args: Any, **kwargs: Any) -> Any:
        leaves = nest.flatten((args, kwargs))
        # Inside a function that it is given, TensorFlow's tensors would reach layers as constants.
        if not any(map(_is_ours, leaves)) or any(callable(leaf) and not isinstance(leaf, type) for leaf in leaves):
            return function(*args, **kwargs)
        has_mask = any(isinstance(leaf, Tensor) and leaf.is_masked for leaf in leaves)
        if is_symbolic(leaves) or (has_mask and symbol not in ("shape", "size")):  # ours of those give no tensor
            # Our own ops carry masks and can be saved. If they cannot do it, TensorFlow does, or says why not.
            with contextlib.suppress(ValueError, TypeError):
                return tensorflow_functions.call(tensorflow_functions.key_of(symbol), args, kwargs)
        return (_symbolic if is_symbolic(leaves) else tensorflow_op)(function, args, kwargs)

    return bridged


def tensorflow_op(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    ours: list[Tensor] = []
    theirs: list[Any] = []

    def given(leaf: Any) -> Any:
        if not _is_ours(leaf):
            return leaf
        if not tf.executing_eagerly():
            return _to_tensorflow(leaf) if isinstance(leaf, Tensor) else leaf
        source = as_tensor(getattr(leaf, _PARTS, eager.twin_of(leaf)))
        value = _to_tensorflow(source)
        if is_followed(source) and value.dtype.is_floating:
            tape.watch(value)
            ours.append(source)
            theirs.append(value)
        return tf.complex(value[0], value[1]) if hasattr(leaf, _PARTS) else value

    with _Tape(persistent=True, watch_accessed_variables=False) as tape:
        args, kwargs = nest.map_leaves(given, (args, kwargs))
        result = function(*args, **kwargs)
        if not tf.executing_eagerly():
            return result
        leaves = nest.flatten(result)
        outputs = _recorded(tape, ours, theirs, [_real_values(leaf, function, bool(ours)) for leaf in leaves])

    def taken(leaf: Any, output: Tensor | None) -> Any:
        if output is not None and leaf.dtype.is_complex:
            setattr(leaf, _PARTS, output)
            return leaf
        return leaf if output is None else output

    return nest.pack_like(result, map(taken, leaves, outputs))


_symbolic = operation(tensorflow_op)


def _real_values(result: Any, function: Callable[..., Any], needs_gradient: bool) -> Any:
    """A result as a tensor that layerkit can hold, or None if it stays TensorFlow's."""
    if isinstance(result, tf.Tensor):
        if result.dtype.is_complex:
            return tf.stack([tf.math.real(result), tf.math.imag(result)])
        if result.dtype.is_bool or result.dtype.is_integer or result.dtype in (tf.float16, tf.float32, tf.float64):
            return result
    if needs_gradient and tf.is_tensor(result) and result.dtype.is_floating:
        raise ValueError(
            f"layerkit cannot follow a gradient through the {type(result).__name__} of {result.dtype.name} that"
            f" TensorFlow's {function.__name__} gives. Use dense tensors of float32 or float64"
        )
    return None


def _recorded(tape: Any, ours: list[Tensor], theirs: list[Any], results: list[Any]) -> list[Tensor | None]:
    """Our tensors for results that `tape` has seen made from `theirs`, which stand for `ours`. None stays None."""
    kept = [tf.convert_to_tensor(result) for result in results if result is not None]

    def rule(upstream: list[Any], _: list[bool]) -> list[Tensor | None]:
        pairs = [(y, g) for y, g in zip(kept, upstream, strict=True) if g is not None and y.dtype.is_floating]
        targets, gradients = [y for y, _ in pairs], [g for _, g in pairs]
        seeds = [_to_tensorflow(gradient) for gradient in gradients]
        if not is_recording():
            return _recorded(tape, [], [], tape.gradient(targets, theirs, seeds))
        with tape:  # a higher derivative may be asked for
            tape.watch(seeds)
            return _recorded(tape, ours + gradients, theirs + seeds, tape.gradient(targets, theirs, seeds))

    outputs = iter(record_joint([devices.to_device(np.asarray(each.numpy())) for each in kept], ours, rule))
    return [None if result is None else next(outputs) for result in results]


def _to_tensorflow(tensor: Tensor) -> Any:
    if isinstance(tensor, Variable) and not tf.executing_eagerly():  # a graph must read it anew at each run
        return tf.ensure_shape(tf.numpy_function(tensor.numpy, [], tensor.dtype), tensor.shape)
    return tf.constant(tensor.numpy())  # TensorFlow may keep the array, so it gets a copy


def _convert_elsewhere(value: Tensor, dtype: Any = None, name: str | None = None, as_ref: bool = False) -> Any:
    """How the parts of TensorFlow that are not bridged take a tensor of ours."""
    if tf.executing_eagerly() and "float" in value.dtype and is_followed(as_tensor(value)):
        raise ValueError(
            "This part of TensorFlow would take a tensor of layerkit's as a constant, and lose its gradient."
            " Use layerkit.ops, or say that a constant is meant with tf.stop_gradient(x).numpy()"
        )
    tensor = _to_tensorflow(value)
    return tensor if dtype is None else tf.cast(tensor, dtype)


def _when_eager(ours: Callable[..., Any], theirs: Callable[..., Any], like: Any = None) -> Callable[..., Any]:
    """`theirs` is for graphs, which `tf.data` makes of the functions that it is given."""

    @functools.wraps(like or theirs, updated=())
    def either(*args: Any, **kwargs: Any) -> Any:
        return (ours if tf.executing_eagerly() else theirs)(*args, **kwargs)

    vars(either)["autograph_info__"] = None  # tells TensorFlow not to rewrite its source
    return either


def _decorator(theirs: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(theirs)
    def decorate(func: Any = None, *args: Any, **options: Any) -> Any:
        if func is None:
            return lambda func: decorate(func, *args, **options)
        return _when_eager(ours(func), theirs(func, *args, **options), like=func)

    return decorate


def _tape_class() -> type:
    class GradientTape(eager.GradientTape):
        def __new__(cls, *args: Any, **kwargs: Any) -> Any:
            return super().__new__(cls) if tf.executing_eagerly() else _Tape(*args, **kwargs)

    return GradientTape


def _variable_class(theirs: Any) -> type:
    """`tf.Variable` makes a variable of ours for floats, so that layers, tapes and optimizers know it."""

    class Choosing(type(theirs)):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            if cls is not chosen:
                return super().__call__(*args, **kwargs)
            if tf.executing_eagerly() and kwargs.get("shape") is None:
                made = eager.variable(*args, **kwargs)
                if "float" in made.dtype:
                    return made
            return theirs(*args, **kwargs)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, (theirs, Variable)) if cls is chosen else super().__instancecheck__(value)

    chosen = Choosing("Variable", (theirs,), {"__doc__": theirs.__doc__})
    return chosen
