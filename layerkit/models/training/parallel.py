"""Keeping the ranks in step during `fit` and `train_on_batch`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from layerkit._common.context import context
from layerkit.callbacks import Callback
from layerkit.data.joint import joint_source
from layerkit.data.source import Batch, Source
from layerkit.distribution import ranks
from layerkit.distribution.world import World
from layerkit.models.training import batches, shared_call
from layerkit.models.training.steps import Stepper


def _broadcast_state(model: Stepper, world: World) -> None:
    """Gives every rank all that rank 0's training depends on."""
    shared_call.broadcast_weights(model, world)
    optimizer = model.optimizer
    own = optimizer.built, [each.on_host() for each in optimizer.variables], model._shuffle_state, model._resume_at
    is_built, values, model._shuffle_state, model._resume_at = world.broadcast(own, "the optimizer's state")
    if world.rank:
        if is_built and not optimizer.built:
            optimizer.build(model.trainable_weights)
        model._assign_all(optimizer.variables, values)


class _Before(Callback):
    """Comes before the user's callbacks, so that what those do with the model is each rank's own affair."""

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        context.is_joint = False

    on_test_batch_end = on_train_batch_end

    def _stops_quietly(self, error: FloatingPointError) -> bool:
        context.is_joint = False
        return False


class _After(Callback):
    """Comes after them, and makes their decisions those of all ranks."""

    _goes_last = True  # after even a backup, which may have restored rank 0 alone

    def __init__(self, model: Stepper, world: World) -> None:
        self._stepper, self._world = model, world

    def _agree_to_stop(self, moment: str) -> None:
        if self._world.any(self.model.stop_training, moment):
            self.model.stop_training = True

    def on_train_begin(self, logs: Any = None) -> None:
        shared_call.trials.clear()
        _broadcast_state(self._stepper, self._world)
        self._agree_to_stop("the start of fit")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        for optimizer in getattr(self.model.optimizer, "_parts", [self.model.optimizer]):
            rate = self._world.broadcast(float(optimizer.learning_rate), "the start of an epoch")
            if rate != float(optimizer.learning_rate):  # a callback has set it on rank 0 alone
                optimizer.learning_rate = rate

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        context.is_joint = True

    on_test_batch_begin = on_train_batch_begin

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._agree_to_stop("the end of a step")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._agree_to_stop("the end of an epoch")

    def on_train_end(self, logs: Any = None) -> None:
        # A callback may have restored weights on one rank, and a user's layer may have kept statistics of its share.
        shared_call.broadcast_weights(self._stepper, self._world)


def shared(source: Source) -> Source:
    """A source that gives every rank the same batches."""
    return source if ranks.world is None else joint_source(source, ranks.world)


@contextlib.contextmanager
def in_step(model: Stepper, callbacks: list[Callback]) -> Iterator[list[Callback]]:
    """The callbacks for one call of `fit`."""
    try:
        yield callbacks if ranks.world is None else [_Before(), *callbacks, _After(model, ranks.world)]
    finally:
        context.is_joint = False


def train_batch(model: Stepper, batch: Batch) -> Any:
    """`batches.train`, on rank 0's batch."""
    if (world := ranks.world) is None:
        return batches.train(model, batch)
    if model not in shared_call.trials:
        _broadcast_state(model, world)
        shared_call.trials[model] = {}
    batch = world.broadcast(batch, "train_on_batch")
    context.is_joint = True
    try:
        return batches.train(model, batch)
    finally:
        context.is_joint = False
