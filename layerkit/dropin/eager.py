"""TensorFlow's tape, variables and control flow, as plain Python over layerkit's tensors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import activations, ops
from layerkit._common import nest
from layerkit.autodiff import tape
from layerkit.autodiff.operators import TensorLike
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable

KERAS_MODULES = ("losses", "metrics", "optimizers", "initializers")  # which `tf` has at its top too
TWIN = "_layerkit_twin"  # on a tensor of TensorFlow's that has been watched: the one that every op takes in its place


def twin_of(value: Any) -> Any:
    return getattr(value, TWIN, value)


def _converted(value: Any) -> Tensor:
    return twin if isinstance(twin := twin_of(value), Tensor) else ops.convert_to_tensor(value)


class GradientTape(tape.GradientTape):
    """layerkit's tape, which also takes TensorFlow's tensors."""

    def watch(self, tensor: Any) -> None:
        for leaf in nest.flatten(tensor):
            if type(leaf).__name__ == "EagerTensor":
                setattr(leaf, TWIN, _converted(leaf))
        super().watch(nest.map_leaves(twin_of, tensor))

    def gradient(
        self, target: Any, sources: Any, output_gradients: Any = None, unconnected_gradients: Any = "none"
    ) -> Any:
        target, sources = nest.map_leaves(
            lambda leaf: _converted(leaf) if type(leaf).__name__ == "EagerTensor" else leaf, (target, sources)
        )
        unconnected = getattr(unconnected_gradients, "value", unconnected_gradients)
        return super().gradient(target, sources, output_gradients, unconnected)


def variable(
    initial_value: Any,
    trainable: bool | None = None,
    validate_shape: bool = True,
    caching_device: Any = None,
    name: str | None = None,
    variable_def: Any = None,
    dtype: Any = None,
    import_scope: Any = None,
    constraint: Any = None,
    **hints: Any,
) -> Variable:
    value = initial_value() if callable(initial_value) else initial_value
    made = Variable(value, dtype=getattr(dtype, "name", dtype), trainable=trainable is not False, name=name)
    made.constraint = constraint
    return made


def with_tensors(function: Callable[..., Any], convert: Callable[[np.ndarray], Any]) -> Callable[..., Any]:
    """A `tf.function` is given tensors in place of arrays."""

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = nest.map_leaves(lambda x: convert(x) if isinstance(x, np.ndarray) else x, (args, kwargs))
        return function(*args, **kwargs)

    return call


def cond(pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], name: str | None = None) -> Any:
    return true_fn() if pred else false_fn()


def while_loop(cond: Callable[..., Any], body: Callable[..., Any], loop_vars: Any, *hints: Any, **options: Any) -> Any:
    limit = hints[4] if len(hints) > 4 else options.get("maximum_iterations")
    values, steps = nest.map_leaves(lambda x: _converted(x) if isinstance(x, (int, float)) else x, loop_vars), 0
    while (limit is None or steps < limit) and cond(*values):
        values, steps = body(*values), steps + 1
        values = values if isinstance(values, (list, tuple)) else [values]
    return values


def mapping(stack: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    """`tf.map_fn` and `tf.vectorized_map`, whose other arguments cannot change a result."""

    def map_fn(fn: Callable[[Any], Any], elems: Any, *hints: Any, **options: Any) -> Any:
        rows = zip(*nest.flatten(elems), strict=True)
        results = [fn(nest.pack_like(elems, row)) for row in rows]
        if not results:
            raise ValueError("map_fn expects at least one element, got none")
        columns = zip(*map(nest.flatten, results), strict=True)
        return nest.pack_like(results[0], [stack(list(column)) for column in columns])

    return map_fn


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    differentiable = ops.custom_gradient(f)
    return lambda *args, **kwargs: differentiable(*nest.map_leaves(twin_of, args), **kwargs)


# TensorFlow's functions that, given only a tensor, are activations of ours.
_ACTIVATIONS = (
    "nn.relu", "nn.relu6", "nn.leaky_relu", "nn.elu", "nn.selu", "nn.gelu", "nn.silu", "nn.swish", "nn.softmax",
    "nn.log_softmax", "nn.softplus", "nn.softsign", "nn.sigmoid", "nn.tanh", "math.sigmoid", "math.tanh", "sigmoid",
    "tanh",
)  # fmt: skip


def adopt_activations(tensorflow: Any) -> None:
    """Lets layers take TensorFlow's activations, and files name them as they name ours."""
    for path in _ACTIVATIONS:
        namespace, _, name = path.rpartition(".")
        module = getattr(tensorflow, namespace) if namespace else tensorflow
        setattr(module, name, _activation(name, getattr(module, name)))


def _activation(name: str, theirs: Callable[..., Any]) -> Callable[..., Any]:
    ours = getattr(activations, name)

    def activation(*args: Any, **kwargs: Any) -> Any:
        is_plain = len(args) == 1 and not kwargs and isinstance(args[0], TensorLike)
        return ours(*args) if is_plain else theirs(*args, **kwargs)

    activation.__name__, activation.__doc__ = ours.__name__, theirs.__doc__
    return activation
