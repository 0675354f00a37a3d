"""The standard training step, by a plan. It gives the bits that `Stepper.train_step` gives."""

import functools
import math
import operator
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import transaction
from layerkit._common.config import is_ours
from layerkit._common.context import Escape, context
from layerkit.autodiff.precision import widened
from layerkit.autodiff.tape import WeightsTape
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.dispatch import run
from layerkit.data.source import Batch, unpack_x_y_sample_weight
from layerkit.losses import SparseCategoricalCrossentropy
from layerkit.models.execution.plans import Arrays, TrainingPlan
from layerkit.models.training.steps import Stepper
from layerkit.optimizers import Optimizer

# The loss, its gradient for each result of the plan, and its own gradient for any weight that has a penalty.
_Loss = tuple[np.ndarray, list[np.ndarray], dict[Any, np.ndarray]]


class _Refused(Exception):
    """Undoes the forward pass, so that the eager step can say what is wrong with the data."""


def _applies_to(model: Stepper) -> bool:
    optimizer = model.optimizer
    for name in ("apply", "apply_gradients", "scale_loss"):
        if getattr(getattr(optimizer, name, None), "__func__", None) is not getattr(Optimizer, name):
            return False
    is_exact = math.frexp(float(optimizer.loss_scale_factor or 1))[0] == 0.5  # a power of two changes no digit
    return is_exact and model._compiled("fit").covers_every_output


def _plain_labels(model: Stepper, plan: TrainingPlan, batch: Batch) -> np.ndarray | None:
    """The labels, if the loss is no more than their mean cross-entropy, which one kernel gives with its gradient."""
    loss, (_, y, sample_weight), result = model._compiled("fit").only_loss, batch, plan.outputs[0]
    if sample_weight is not None or type(loss) is not SparseCategoricalCrossentropy:
        return None
    if not (is_ours(loss.call) and is_ours(loss.__call__)):
        return None
    options = loss.ignore_class, loss.label_smoothing, loss.axis, loss.reduction, loss._dtype, result.activation
    if options != (None, 0, -1, "sum_over_batch_size", None, None if loss.from_logits else "softmax"):
        return None
    if type(y) is not np.ndarray or y.shape != result.shape[:1] or len(result.shape) != 2 or y.dtype.kind not in "iu":
        return None
    if result.shape[1] < 2:
        return None  # the loss refuses it
    return y if y.dtype.itemsize <= 4 or not (y >> 31).any() else None  # the kernel checks the range, in 32 bits


def _mean_crossentropy(logits: np.ndarray, labels: np.ndarray, scale: float) -> _Loss:
    try:
        losses, slopes = run("softmax_crossentropy", None, logits, labels)
    except ValueError:
        raise _Refused from None
    slopes *= np.float32(scale) / len(labels)
    return np.asarray(losses.sum() / len(labels)), [slopes], {}


def _outputs(model: Stepper, plan: TrainingPlan, ends: list[Tensor], inputs: Arrays) -> Any:
    pairs = zip(plan.outputs, ends, strict=True)
    return model._planner.arranged(model, [widened(result.finished(y, inputs)) for result, y in pairs])


def _any_loss(
    model: Stepper, plan: TrainingPlan, ends: list[Tensor], inputs: Arrays, batch: Batch, penalized: list[Variable]
) -> _Loss:
    _, y, sample_weight = unpack_x_y_sample_weight(model._tensors(batch))
    with WeightsTape() as tape, context.changed(has_escaped=Escape.NONE):
        tape.watch(ends)
        terms = model._compiled("fit").loss(y, _outputs(model, plan, ends, inputs), sample_weight, model._output_names)
        terms += [ops.sum(variable.regularizer(variable)) for variable in penalized if variable.regularizer]
        scaled = model.optimizer.scale_loss(loss := functools.reduce(ops.add, terms))
    # A loss of the user's may read any weight, as a penalty does.
    watched = [variable for variable in tape.watched_variables() if variable.trainable]
    gradients: list[Any] = tape.gradient(scaled, ends + watched)
    if any(gradient is None for gradient in gradients[: len(ends)]):
        raise _Refused
    own = {
        variable: each.data for variable, each in zip(watched, gradients[len(ends) :], strict=True) if each is not None
    }
    return loss.data, [each.data for each in gradients[: len(ends)]], own


def take(model: Stepper, batch: Batch) -> bool:
    """Takes one step, or returns False, with nothing changed, if only the eager step can deal with this batch."""
    plan, inputs = model._planner.find(model, "training", batch[0]) if _applies_to(model) else (None, [])
    if plan is None or not plan.trains_all(trained := model._planner.trained):
        return False
    objective, samples = model._compiled("fit"), len(inputs[0])
    scale = float(model.optimizer.loss_scale_factor or 1)
    try:
        with transaction.Transaction() as step, np.errstate(all="ignore"):
            if (forward := plan.forward(inputs)) is None:
                raise _Refused
            (results, kept), penalized = forward, [each for each in trained if each.regularizer is not None]
            ends = [Tensor(result) for result in results]
            labels = None if penalized else _plain_labels(model, plan, batch)
            if labels is None:
                loss, seeds, totals = _any_loss(model, plan, ends, inputs, batch, penalized)
            else:
                loss, seeds, totals = _mean_crossentropy(results[0], labels, scale)
            step.losses.append(loss)
            objective.track(loss, samples)
            if objective.has_metrics:
                _, y, sample_weight = unpack_x_y_sample_weight(model._tensors(((), *batch[1:])))
                objective.update_metrics(y, _outputs(model, plan, ends, inputs), sample_weight, model._output_names)
            for source, share in zip(plan.sources, plan.backward(kept, seeds, plan.is_weight), strict=True):
                if share is not None:
                    totals[source] = totals[source] + share if source in totals else share
            kept.clear()  # so that the weights can be written in place
            gradients = [totals[variable] for variable in trained]
            if scale != 1:
                gradients = [operator.itruediv(gradient, scale) for gradient in gradients]  # each is a new array
            model.optimizer._prepare(trained)
            model.optimizer._step(trained, gradients)
    except _Refused:
        return False
    return True
