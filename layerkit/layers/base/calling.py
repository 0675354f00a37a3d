"""What surrounds a call of a layer: errors that name it, and checks that it loses no gradient."""

import contextlib
import operator
import warnings
import weakref
from collections.abc import Iterator
from typing import Any

from layerkit._common import nest
from layerkit._common.context import context
from layerkit.autodiff.tape import is_followed, is_recording
from layerkit.autodiff.tensor import Annotated, Tensor
from layerkit.autodiff.variable import Variable
from layerkit.ops.basic.core import NO_GRADIENT_OUTSIDE, convert_to_tensor

_made_last: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()  # by model


def blame(layer: Any, error: BaseException) -> None:
    """Makes an error name the innermost layer that it came through."""
    if getattr(error, "names_its_layer", False):
        return
    vars(error)["names_its_layer"] = True
    label = type(layer).__name__ + (f" {layer.name!r}" if "name" in vars(layer) else "")
    if isinstance(error, AttributeError) and "name" not in vars(layer):
        error.args = (f"{error}. {label}.__init__ must first call super().__init__()",)
    elif type(error) is ValueError and len(error.args) == 1:
        error.args = (f"{label}: {error.args[0]}",)
    else:
        error.add_note(f"(This happened in {label}.)")


@contextlib.contextmanager
def blaming(layer: Any) -> Iterator[None]:
    """A block outside a call whose errors are to name the layer."""
    try:
        yield
    except ValueError as error:
        blame(layer, error)
        raise


def check_layers_made_in_call(caller: Any) -> None:
    """A layer or a weight that each call makes anew, whether or not it is then kept, never learns."""
    made, context.made_in_call = context.made_in_call, []
    if not (made := [each for each in made if isinstance(each, Variable) or each.trainable_weights]):
        return
    held = set(map(id, [*caller._flatten_layers(), *caller.weights]))
    # Making one on first use is fine. Then no later call replaces it, or adds its like to the same layer.
    earlier = _made_last.get(caller, {})
    _made_last[caller] = {id(each): _kind(each) for each in made}
    for each in made:
        same = [key for key, kind in earlier.items() if kind == _kind(each)]
        is_again = same and (isinstance(each, Variable) or id(each) in same or not held.issuperset(same))
        if id(each) not in held or is_again:
            message = (
                f"{caller.name!r} makes a new {type(each).__name__} at each call, with new random weights, so it"
                " cannot learn and no file will hold it. Make layers and weights in __init__ or build, and not in call."
            )
            if is_recording():
                raise ValueError(message)
            warnings.warn(message, stacklevel=4)


def _kind(made: Any) -> Any:
    return (made.path.rstrip("_0123456789"), made.shape) if isinstance(made, Variable) else type(made).__name__


def note_cut_gradient(layer: Any, outputs: Any) -> None:
    """For a call that read the values of a watched tensor. Whether that did harm shows once the gradients are known."""
    if not is_followed(*(y for y in nest.flatten(outputs) if isinstance(y, Tensor))):
        for tape in context.tapes:
            tape._cut_by = tape._cut_by or layer.name


def as_outputs(outputs: Any, args: Any) -> Any:
    """What `call` returned, with another library's arrays as tensors. They are refused where a gradient is lost."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, Annotated) or not (hasattr(leaf, "__array__") and getattr(leaf, "shape", ()) != ()):
            return leaf
        y = convert_to_tensor(leaf)
        if "float" in y.dtype and is_followed(*(x for x in nest.flatten(args) if isinstance(x, Tensor))):
            raise ValueError(f"expected call to return tensors, got a {type(leaf).__name__}. {NO_GRADIENT_OUTSIDE}")
        return y

    leaves = nest.flatten(outputs)
    converted = list(map(convert, leaves))
    return outputs if all(map(operator.is_, leaves, converted)) else nest.pack_like(outputs, converted)


def outside_graphs() -> contextlib.AbstractContextManager[None]:
    """A block whose calls on symbolic tensors are only questions: the layers keep no record of them."""
    return context.changed(joins_graphs=False)
