"""What happens to gradients before a rule sees them: checks and clipping."""

from typing import Any

from layerkit._common.transaction import Transaction
from layerkit.autodiff.variable import Variable
from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import run
from layerkit.ops.basic.core import as_tensor


def matched(variables: list[Variable], gradients: list[Any]) -> tuple[list[Variable], list[Array]]:
    """The variables that have a gradient, and those gradients as raw arrays of their types."""
    if len(gradients) != len(variables):
        raise ValueError(f"Expected a gradient for each of {len(variables)} variables, got {len(gradients)}")
    arrays: dict[Variable, Array] = {}
    for variable, gradient in zip(variables, gradients, strict=True):
        if not isinstance(variable, Variable):
            raise ValueError(f"Expected a Variable to go with each gradient, got a {type(variable).__name__}")
        if variable in arrays:
            raise ValueError(f"Expected each variable once, got {variable.path!r} twice. Add its gradients together")
        if gradient is not None:
            array = arrays[variable] = as_tensor(gradient, variable.dtype).data
            if array.shape != variable.shape:
                raise ValueError(f"{variable.path!r} has shape {variable.shape}, but its gradient has {array.shape}")
    if variables and not arrays:
        raise ValueError("No variable has a gradient. Compute the loss from the variables with ops, inside the tape")
    return list(arrays), list(arrays.values())


def require_finite(variables: list[Variable], gradients: list[Array], step: Transaction | None) -> None:
    """Refuses a step if its losses, its gradients or the statistics that it has staged are not finite."""
    losses, changes = (step.losses, step.changes) if step else ([], [])
    staged: list[Any] = [owner for owner, _, _ in changes if getattr(owner, "must_stay_finite", False)]
    arrays = gradients + losses + [variable.data for variable in staged]
    if not arrays or run("all_finite", None, arrays):
        return
    suspects = [(loss, f"The loss is {float(loss.sum())}") for loss in losses]
    suspects += [(g, f"The gradient of {v.path!r} is not finite") for v, g in zip(variables, gradients, strict=True)]
    suspects += [(variable.data, f"The new value of {variable.path!r} is not finite") for variable in staged]
    problem = next(problem for array, problem in suspects if not run("all_finite", None, [array]))
    raise FloatingPointError(f"{problem}, so no weight was changed")


def clipped(gradients: list[Array], norm: float | None, value: float | None, global_norm: float | None) -> list[Array]:
    xp = namespace(gradients[0])
    if value:
        return [xp.asarray(xp.clip(gradient, -value, value)) for gradient in gradients]
    # In float64, because the gradients that need clipping are those whose squares overflow.
    squares = xp.stack([xp.square(gradient, dtype="float64").sum() for gradient in gradients])
    if global_norm:
        squares = xp.broadcast_to(squares.sum(), squares.shape)
    limit = norm or global_norm
    scales = limit / xp.maximum(xp.sqrt(squares), limit)
    return [xp.asarray(gradient * scales[index].astype(gradient.dtype)) for index, gradient in enumerate(gradients)]
