"""Making tensors, changing their type, and getting values out."""

import operator
from typing import Any

import numpy as np

from layerkit._common.context import Escape, context
from layerkit._common.settings import floatx, standardize_dtype
from layerkit.autodiff import tf_graphs
from layerkit.autodiff.operators import OPS, TensorLike
from layerkit.autodiff.symbolic import KerasTensor, is_symbolic, operation
from layerkit.autodiff.tape import is_recording, read, record
from layerkit.autodiff.tensor import BARE, Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend import devices, frozen, halves
from layerkit.backend.pending import Number, Pending, apply, converted

__all__ = [
    "convert_to_tensor",
    "convert_to_numpy",
    "is_tensor",
    "cast",
    "stop_gradient",
    "shape",
    "ndim",
    "dtype",
    "zeros",
    "ones",
    "zeros_like",
    "ones_like",
]

_FLOATS = (np.dtype("float32"), np.dtype("float64"))
_ROUNDINGS = [{"float32", half} for half in halves.HALVES]
_SCALARS = (bool, int, float)
NO_GRADIENT_OUTSIDE = (
    "No gradient passes through NumPy or another framework: compute with layerkit.ops. If none is meant to, read"
    " ops.stop_gradient(x).numpy(), and make the result a tensor with ops.convert_to_tensor"
)


def as_tensor(x: Any, dtype: Any = None) -> Tensor:
    """How ops take their arguments. It shares an array's memory, unless a tape may need the values later."""
    if type(x) is not Tensor:
        if isinstance(x, Variable):
            x = read(x)
        elif not isinstance(x, Tensor):
            return _from_values(x, dtype, copy=is_recording())
    return x if dtype is None or x.storage.dtype == dtype else _cast(x, standardize_dtype(dtype))


def _from_values(x: Any, dtype: Any, copy: bool) -> Tensor:
    if (twin := getattr(x, "_layerkit_twin", None)) is not None:  # another framework's tensor, which a tape watches
        return as_tensor(twin, dtype)
    name = None if dtype is None else standardize_dtype(dtype)
    if isinstance(x, (list, tuple)) and _holds_tensor(x):
        return as_tensor(OPS["stack"]([as_tensor(each, name) for each in x]), name)
    array = x if devices.is_array(x) else _host_array(x, name)
    if name == "string" or array.dtype.kind in "USOT":
        if name == "string" or all(isinstance(each, (str, bytes)) for each in array.flat):
            if name not in (None, "string") and array.size:
                raise ValueError(f"Expected numbers of type {name}, got strings such as {array.flat[0]!r}")
            return Tensor(array.astype(object))
        array = _host_array(array.tolist(), name)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise ValueError(
            f"Expected real numbers, booleans or strings, got {type(x).__name__} of {array.dtype}: {x!r:.80}"
        )
    if context.has_escaped is Escape.TAKEN and array.dtype.kind == "f" and hasattr(x, "dtype") and not _is_setting(x):
        raise ValueError(f"A {type(x).__name__} may have been computed from a tensor. {NO_GRADIENT_OUTSIDE}")
    # Only an array can be recognised later as the caller's: a data frame, say, may lend its memory unseen.
    needs_copy = (
        (copy or devices.is_on_gpu(x)) and not frozen.is_frozen(x)  # work that waits on a GPU may read it later
        if array is x
        else not (array.flags.owndata and isinstance(x, (list, tuple, *_SCALARS)))
    )
    array = devices.namespace(array).array(array, name or array.dtype.newbyteorder("="), copy=needs_copy or None)
    if context.routine_listener is not None and isinstance(x, (list, tuple, *_SCALARS)):
        array = frozen.frozen(array)
    tensor = Tensor(devices.to_device(array))
    return tensor.annotated(host=array) if tensor.storage is not array and isinstance(array, np.ndarray) else tensor


def _is_setting(x: Any) -> bool:
    """Whether this is plainly no result of a tensor: an array of the layer's own, or a number such as `np.sqrt(8)`."""
    if type(x) is np.float64 and getattr(context.layer, "dtype", floatx()) != "float64":
        return True
    return any(x is each for each in getattr(context.layer, "__dict__", {}).values())


def _holds_tensor(values: list[Any] | tuple[Any, ...]) -> bool:
    return any(isinstance(v, Tensor) or (isinstance(v, (list, tuple)) and _holds_tensor(v)) for v in values)


def _host_array(x: Any, dtype: str | None) -> np.ndarray:
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        return np.from_dlpack(x).copy()
    try:
        array = np.asarray(x)
    except NotImplementedError:
        if not type(x).__module__.startswith("tensorflow"):
            raise
        raise ValueError(
            "Expected values, got a symbolic TensorFlow tensor. Inside tf.data's map or a tf.function, wrap what"
            " you compute in a layer, such as layers.Lambda"
        ) from None
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
        raise ValueError(
            "Expected rows of one length, got several. Pad them first, as utils.pad_sequences does"
        ) from None
    if dtype is None and not hasattr(x, "dtype"):  # Python's numbers have no width of their own
        if array.dtype.kind == "f" and not (isinstance(x, (list, tuple)) and x and hasattr(x[0], "dtype")):
            return array.astype(floatx())
        if array.dtype.kind == "i" and np.abs(array).max(initial=0) < 2**31:
            return array.astype("int32")
    return array


def _cast(x: Tensor, dtype: str) -> Tensor:
    source = x.dtype
    if source == dtype:
        return x
    if "string" in (source, dtype):
        raise ValueError(f"Expected a tensor of type {dtype}, got {source}")
    is_rounding = {source, dtype} in _ROUNDINGS
    if is_rounding:
        values = halves.widened(x.storage) if dtype == "float32" else halves.Rounded(x.storage, dtype)
    elif isinstance(x.storage, Pending) and dtype == "float32":
        values = apply("identity", x.storage)
    else:
        values = converted(x.data, dtype)
    result = record(values, (x, lambda g: _cast(g, source) if "float" in source else g))
    if x.annotations is not BARE:
        logits = x.logits if is_rounding else None  # so that a loss does not depend on rounded probabilities
        result.annotations = x.annotations._replace(
            logits=logits, host=None if x.host is None else x.host.astype(dtype)
        )
    return result


def floating(x: Any) -> Tensor:
    """A float32 or float64 tensor. A symbolic one passes too, so that export can follow an op's own steps."""
    if type(x) is KerasTensor:
        return x if "float" in x.dtype else cast(x, floatx())  # type: ignore[return-value]
    x = as_tensor(x)
    return x if x.storage.dtype in _FLOATS else _cast(x, floatx())


def promote(*values: Any) -> list[Tensor]:
    """Tensors of one type. Floats beat integers, and a tensor's width beats that of an array or a number."""
    tensors = [value if type(value) in _SCALARS else as_tensor(value) for value in values]
    dtypes = {tensor.storage.dtype for tensor in tensors if type(tensor) not in _SCALARS}
    if len(dtypes) == 1 and (common := next(iter(dtypes))).kind == "f":
        pass
    elif floats := [
        (isinstance(v, Tensor), t.storage.dtype) for v, t in zip(values, tensors, strict=True) if _is_float(t)
    ]:
        common = max(floats)[1]
        if common == "float64":  # a list is read again, because it was rounded to the default type
            tensors = [v if isinstance(v, (list, tuple)) else t for v, t in zip(values, tensors, strict=True)]
    elif any(type(value) is float for value in values):
        common = np.dtype(floatx())
    elif any(type(value) is int for value in values) and all(each.kind == "b" for each in dtypes):
        common = np.dtype("int32")
    else:
        common = np.result_type(bool, *dtypes)
    return [constant(t, common) if type(t) in _SCALARS else as_tensor(t, common) for t in tensors]


def promote_floating(*values: Any) -> list[Tensor]:
    # As floats, Python's integers need not fit the type of an integer tensor.
    tensors = promote(*[float(value) if type(value) is int else value for value in values])
    return tensors if tensors[0].storage.dtype in _FLOATS else [floating(tensor) for tensor in tensors]


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.storage.dtype.kind == "f"


def constant(value: Any, dtype: Any) -> Tensor:
    """A Python number as a tensor."""
    if dtype == "O":
        return Tensor(np.asarray(value, dtype))
    xp = devices.namespace()
    if xp is not np:
        return Tensor(Number(value) if dtype == "float32" else xp.full((), value, dtype))
    return Tensor(frozen.number(value) if dtype == "float32" else np.asarray(value, dtype))


def _filled(shape: Any, value: int, dtype: Any) -> Tensor:
    shape, dtype = sizes(shape), standardize_dtype(dtype)
    if context.routine_listener is not None and dtype == "float32":  # so that a plan can keep it
        return Tensor(np.broadcast_to(frozen.number(value), shape))
    return Tensor((devices.namespace().ones if value else devices.namespace().zeros)(shape, dtype))


def convert_to_tensor(x: Any, dtype: Any = None, sparse: bool | None = None, ragged: bool | None = None) -> Any:
    """A tensor with these values. An array keeps its type and is copied; Python's numbers become float32 or int32.

    Args:
        x: A tensor, an array, or numbers in lists.
        dtype: The result's type. None is as above.
        sparse: Only None or False.
        ragged: Only None or False.

    Examples:
        >>> ops.convert_to_tensor([1, 2]).dtype, ops.convert_to_tensor(np.zeros(2)).dtype
        ('int32', 'float64')
    """
    if sparse or ragged:
        raise ValueError("Sparse and ragged tensors are not supported")
    if isinstance(x, KerasTensor):
        return x if dtype is None else cast(x, dtype)
    if isinstance(x, Tensor):
        return as_tensor(x, None if dtype is None else standardize_dtype(dtype))
    if isinstance(x, (list, tuple)) and is_symbolic(x):
        return OPS["stack"]([convert_to_tensor(each, dtype) for each in x])
    return _from_values(x, dtype, copy=True)


OPS["convert_to_tensor"] = convert_to_tensor


def convert_to_numpy(x: Any) -> np.ndarray:
    """The values as a new NumPy array.

    Args:
        x: A tensor, an array, or numbers in lists.

    Examples:
        >>> ops.convert_to_numpy(ops.arange(3))
        array([0, 1, 2], dtype=int32)
    """
    return x.numpy() if isinstance(x, TensorLike) else np.array(devices.to_host(x) if devices.is_array(x) else x)  # type: ignore[attr-defined]


def is_tensor(x: Any) -> bool:
    """Whether this is a tensor with values.

    Args:
        x: Anything.

    Examples:
        >>> ops.is_tensor(ops.ones(2)), ops.is_tensor(np.ones(2))
        (True, False)
    """
    return isinstance(x, Tensor)


@operation
def cast(x: Any, dtype: Any) -> Tensor:
    """The same values in another type.

    Args:
        x: A tensor, an array, or numbers in lists.
        dtype: The type, such as "float32".

    Examples:
        >>> ops.cast([1.9, -1.9], "int32").tolist()
        [1, -1]
    """
    return as_tensor(x, standardize_dtype(dtype))


@operation
def stop_gradient(variable: Any) -> Tensor:
    """The same values, as a constant.

    Args:
        variable: A tensor or a variable.

    Examples:
        >>> ops.grad(lambda x: x * ops.stop_gradient(x))(3.0).tolist()
        3.0
    """
    return Tensor(as_tensor(variable).storage)


def shape(x: Any) -> tuple[Any, ...]:
    """The shape as a tuple. A symbolic tensor has None for the sizes that are not known.

    Args:
        x: A tensor, an array, or numbers in lists.

    Examples:
        >>> ops.shape(layers.Input((3,)))
        (None, 3)
    """
    if not isinstance(x, TensorLike) and tf_graphs.is_being_traced(x):
        return tf_graphs.shape_in_graph(x)
    return tuple(x.shape) if hasattr(x, "shape") else as_tensor(x).shape


def ndim(x: Any) -> int:
    """The number of axes. As NumPy's `ndim`."""
    return len(shape(x))


def dtype(x: Any) -> str:
    """The name of the data type.

    Args:
        x: A tensor, an array, or numbers in lists.

    Examples:
        >>> ops.dtype([0.5])
        'float32'
    """
    return standardize_dtype(x.dtype) if hasattr(x, "dtype") else as_tensor(x).dtype


def sizes(shape: Any) -> tuple[int, ...]:
    """A shape however it is written: an integer, a sequence, or tensors."""
    is_sequence = isinstance(shape, (list, tuple)) or getattr(shape, "ndim", 0) > 0
    if is_sequence and any(size is None for size in shape):
        raise ValueError(f"Expected a shape of integers, got {shape}. Use -1 for a size to be worked out")
    return tuple(map(operator.index, shape if is_sequence else [shape]))


@operation
def zeros(shape: Any, dtype: Any = None) -> Tensor:
    """A tensor of zeros. As NumPy's `zeros`."""
    return _filled(shape, 0, dtype)


@operation
def ones(shape: Any, dtype: Any = None) -> Tensor:
    """A tensor of ones. As NumPy's `ones`."""
    return _filled(shape, 1, dtype)


@operation
def zeros_like(x: Any, dtype: Any = None) -> Tensor:
    """Zeros of the same shape and, by default, type. As NumPy's `zeros_like`."""
    x = as_tensor(x)
    return zeros(x.shape, dtype or x.dtype)


@operation
def ones_like(x: Any, dtype: Any = None) -> Tensor:
    """Ones of the same shape and, by default, type. As NumPy's `ones_like`."""
    x = as_tensor(x)
    return ones(x.shape, dtype or x.dtype)
