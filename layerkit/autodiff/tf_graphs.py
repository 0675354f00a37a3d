"""Calling a layer or an op inside `tf.data`'s `map`, where TensorFlow passes the tensors of a graph that it is tracing.

It becomes one node of that graph, which calls it on arrays. Whoever has such tensors has imported TensorFlow.
"""

import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit._common import nest
from layerkit.autodiff.operators import TensorLike


def is_tracing() -> bool:
    """Whether TensorFlow is making a graph."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and hasattr(tf, "is_tensor") and not tf.executing_eagerly()


def is_being_traced(arguments: Any) -> bool:
    """Whether there is a tensor of TensorFlow's among these, while it is making a graph."""
    return is_tracing() and any(_is_tensorflows(sys.modules["tensorflow"], leaf) for leaf in nest.flatten(arguments))


def _is_tensorflows(tf: Any, value: Any) -> bool:
    if isinstance(value, TensorLike):  # after `replace_keras`, our variables pass for TensorFlow's
        return False
    return isinstance(value, (tf.Tensor, tf.Variable, tf.RaggedTensor, tf.SparseTensor))


def shape_in_graph(tensor: Any) -> tuple[Any, ...]:
    """Integers for the sizes that are known, and the graph's tensors for the others."""
    tf = sys.modules["tensorflow"]
    return tuple(tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(_form(tf, tensor)[0]))


def _form(tf: Any, tensor: Any) -> tuple[list[int | None], str]:
    if isinstance(tensor, (tf.RaggedTensor, tf.SparseTensor)):
        raise ValueError(f"expected a dense tensor, got a {type(tensor).__name__}. Pad it, as its to_tensor() does")
    if tensor.shape.rank is None:
        raise ValueError("expected a tensor with a known number of axes. Give it one with tf.ensure_shape")
    return tensor.shape.as_list(), tensor.dtype.name


def _for_tensorflow(value: Any, dtype: str) -> np.ndarray:
    array = np.array(value)
    if dtype != "string":
        return array.astype(dtype, copy=False)
    encoded = [each if isinstance(each, bytes) else each.encode() for each in array.flat]
    return np.array(encoded, object).reshape(array.shape)


def call_in_graph(
    call: Callable[..., Any],
    infer: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    stand_in: Any,
) -> Any:
    """The graph's tensors for `call(*args, **kwargs)`. `infer` gives it for arguments of the class `stand_in`."""
    tf: Any = sys.modules["tensorflow"]
    leaves = nest.flatten((args, kwargs))
    fed = {index: leaf for index, leaf in enumerate(leaves) if _is_tensorflows(tf, leaf)}

    def given(function: Callable[..., Any], values: Any) -> Any:
        replaced = dict(zip(fed, values, strict=True))
        positional, named = nest.pack_like((args, kwargs), (replaced.get(*each) for each in enumerate(leaves)))
        return function(*positional, **named)

    with tf.init_scope():  # a user's layer may run TensorFlow's ops on the trial values
        result = given(infer, [stand_in(*_form(tf, tensor)) for tensor in fed.values()])
    places = [isinstance(leaf, stand_in) for leaf in nest.flatten(result)]
    specs = list(itertools.compress(nest.flatten(result), places))

    def run(*values: Any) -> list[np.ndarray]:
        arrays = [np.array(each, object) if isinstance(each, bytes) else np.asarray(each) for each in values]
        outputs = [leaf for leaf, is_tensor in zip(nest.flatten(given(call, arrays)), places, strict=True) if is_tensor]
        return [_for_tensorflow(output, spec.dtype) for output, spec in zip(outputs, specs, strict=True)]

    node = iter(tf.numpy_function(run, list(fed.values()), [tf.as_dtype(spec.dtype) for spec in specs]))

    def finish(spec: Any) -> Any:
        if not isinstance(spec, stand_in):
            return spec
        tensor = tf.ensure_shape(next(node), spec.shape)
        message = "TensorFlow cannot differentiate layerkit's layers and ops. Use layerkit.GradientTape"
        return tf.raw_ops.PreventGradient(input=tensor, message=message) if tensor.dtype.is_floating else tensor

    return nest.map_leaves(finish, result)
