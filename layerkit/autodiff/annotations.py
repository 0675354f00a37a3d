"""How a result inherits the annotations of what it was computed from.

Its origin is that of the first operand that has one, and its mask follows the steps. Logits and a copy on the host
speak of exact values, so they last only where whole rows are moved.
"""

from collections.abc import Callable, Sequence
from typing import Any

from layerkit._common import nest
from layerkit._common.context import context
from layerkit.autodiff import masks, real_steps
from layerkit.autodiff.tensor import BARE, Annotated, Annotations, Origin, Tensor, WindowMask
from layerkit.backend import devices


def pass_on(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Runs an op's function, and annotates its result."""
    origin, is_masked, arrays = None, False, []
    for argument in (*args, *kwargs.values()) if kwargs else args:
        for x in argument if type(argument) in (list, tuple) else (argument,):
            if type(x) is Tensor:
                if (known := x.annotations) is not BARE:
                    origin = origin or known.origin
                    is_masked = is_masked or known.mask is not None or known.moved_mask is not None
            elif devices.is_array(x):
                arrays.append(x)
    if is_masked and context.carries_masks and function.__name__ not in masks.CALLING:
        with context.changed(carries_masks=False):
            result = real_steps.run(function, args, kwargs)
    else:
        result = function(*args, **kwargs)
    if origin is not None:
        set_origin(result, origin)
    return unshared(result, arrays) if arrays else result


def unshared(results: Any, given: Sequence[Any]) -> Any:
    """The results, with a copy of whatever in them lies in one of the caller's arrays, which may yet be rewritten."""
    arrays = list(filter(devices.is_array, given))

    def is_borrowed(values: Any) -> bool:
        return any(devices.namespace(each) is devices.namespace(values) and _overlap(each, values) for each in arrays)

    def own(y: Any) -> Any:
        if type(y) is not Tensor:
            return y
        if y.logits is not None:
            y = y.annotated(logits=(y.logits[0], own(y.logits[1])))
        if y.host is not None and is_borrowed(y.host):
            y = y.annotated(host=y.host.copy())
        is_lent = devices.is_array(y.storage) and is_borrowed(y.storage)  # a pending value never is
        return Tensor(y.data.copy(), y.key, y.annotations) if is_lent else y

    return nest.map_leaves(own, results) if arrays else results


def _overlap(one: Any, other: Any) -> bool:
    return bool(devices.namespace(one).may_share_memory(one, other))


def set_origin(outputs: Any, origin: Origin) -> None:
    """For the results that have none yet."""
    for y in (outputs,) if type(outputs) is Tensor else nest.flatten(outputs):
        if type(y) is Tensor and y.annotations is BARE:
            y.annotations = Annotations(None, None, origin)
        elif isinstance(y, Annotated) and y.origin is None and (type(y) is Tensor or not isinstance(y, Tensor)):
            y.annotations = y.annotations._replace(origin=origin)


def inherit_origin(outputs: Any, inputs: Any) -> None:
    """Passes on what a layer's first input says of the original sequences. One that says nothing is the original."""
    for source in (inputs,) if type(inputs) is Tensor else nest.flatten(inputs):
        if isinstance(source, Annotated) and (source.origin or len(source.shape) > 1):
            set_origin(outputs, source.origin or Origin(source.shape[1]))
            return


def with_rows_moved(x: Any, move: Callable[[Tensor], Tensor]) -> Any:
    """Applies a function of rows to a tensor and to all that it carries."""
    if not isinstance(x, Tensor) or not x.ndim:
        return x
    y, known = move(x), x.annotations
    if isinstance(x, WindowMask):
        return WindowMask(y.on_host(), x.shifted)
    has_rows = known.moved_mask is not None and len(known.moved_mask) == len(x)
    return y.annotated(
        mask=nest.map_leaves(lambda mask: with_rows_moved(mask, move), known.mask),
        moved_mask=with_rows_moved(known.moved_mask, move) if has_rows else known.moved_mask,
        origin=known.origin and Origin(known.origin.width, with_rows_moved(known.origin.mask, move)),
        logits=known.logits and (known.logits[0], move(known.logits[1])),
    )
