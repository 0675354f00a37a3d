"""Calling a model on a batch that every rank has: each runs it on a share, and all get the whole result.

So losses, metrics and a user's own `train_step` see the whole batch, and need know nothing of ranks.
"""

import contextlib
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from layerkit._common import nest, seeds, transaction
from layerkit._common.context import context
from layerkit.autodiff.annotations import with_rows_moved
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.distribution import ranks
from layerkit.distribution.ranks import Share
from layerkit.distribution.world import World
from layerkit.layers.base.layer import Layer
from layerkit.ops.basic import collectives as sharing
from layerkit.ops.basic.core import as_tensor
from layerkit.random import SeedGenerator

Call = tuple[tuple[Any, ...], dict[str, Any]]

# By model and training flag: which of its scalar results are sums over the batch, or None if it cannot be shared.
trials: weakref.WeakKeyDictionary[Layer, dict[Any, set[int] | None]] = weakref.WeakKeyDictionary()


def broadcast_weights(model: Layer, world: World) -> None:
    """Gives every rank the weights of rank 0, and the state of its random numbers."""
    generators = [each for layer in model._flatten_layers() for each in layer._held(SeedGenerator)]
    own = [variable.on_host() for variable in model.weights], [each.state for each in generators], seeds.get_state()
    weights, states, seed_state = world.broadcast(own, "the weights")
    if world.rank:
        with transaction.permanent():
            model.set_weights(weights)
        for generator, state in zip(generators, states, strict=True):
            generator.state = state
        seeds.set_state(seed_state)


def _run(model: Layer, call: Call) -> list[Any]:
    """The outputs, and then the losses that the call added."""
    outputs = Layer._run(model, call[0], dict(call[1]))
    added = context.added_losses
    return [outputs, [added[layer] for layer in model._flatten_layers() if layer in added] if added else []]


def _run_share(model: Layer, call: Call, share: Share, sums: set[int]) -> list[Any]:
    """`_run`, with the work divided. Scalars are means over the batch, except those whose places are in `sums`."""
    counters = {variable: variable.data for variable in model.metrics_variables}
    own = nest.map_leaves(lambda x: with_rows_moved(x, lambda rows: sharing.divide(rows, share)), call)
    context.share = share
    try:
        results = _run(model, own)
    finally:
        context.share = None

    def whole(place: int, x: Any) -> Any:
        if isinstance(x, Tensor) and not x.ndim:
            return sharing.total(x if place in sums else x * (share.count / share.total), share.world)
        return with_rows_moved(x, lambda rows: sharing.join(rows, share))

    joined = nest.pack_like(results, [whole(*each) for each in enumerate(nest.flatten(results))])
    for added, terms in zip(results[1], joined[1], strict=True):
        added[:] = terms
    for variable, before in counters.items():
        if variable.data is not before:  # a metric that a layer updates
            variable.assign(before + sharing.total(Tensor(variable.data - before), share.world).data)
    return joined


def _rehearse(run: Callable[[], list[Any]]) -> Iterator[np.ndarray]:
    state = seeds.get_state()
    try:
        with transaction.Transaction(rehearsal=True), Paused():
            return (np.asarray(0 if x is None else x) for x in nest.flatten(run()))
    finally:
        seeds.set_state(state)


@contextlib.contextmanager
def _without_zero_weights(model: Layer) -> Iterator[None]:
    """A branch behind a weight that starts at or near zero would hide what it does from a trial."""
    faint = [(each, each.data) for each in model.trainable_weights if np.abs(each.on_host()).max(initial=0) < 0.01]
    try:
        with transaction.permanent():
            for variable, _ in faint:
                variable.assign(np.random.default_rng(0).uniform(0.1, 0.5, variable.shape))
        yield
    finally:
        with transaction.permanent():
            for variable, values in faint:
                variable.adopt(values)


def _agree(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape:
        return False
    with np.errstate(all="ignore"):  # what is not finite is the optimizer's to report
        return not (np.abs(one.astype(float) - other) > 1e-2 * np.abs(one.astype(float)).max(initial=0) + 1e-6).any()


def _try_sharing(model: Layer, call: Call, share: Share) -> set[int] | None:
    """Runs a few samples whole and in shares, to tell sums from means and to catch a layer that mixes samples."""
    weights = len(model.weights)
    try:
        _rehearse(lambda: _run(model, call))
        if len(model.weights) != weights:  # it has just been built
            broadcast_weights(model, share.world)
        with _without_zero_weights(model):
            expected = list(_rehearse(lambda: _run(model, call)))
            if any(x.ndim and len(x) != share.total for x in expected):
                return None
            as_means = _rehearse(lambda: _run_share(model, call, share, set()))
            sums = {place for place, pair in enumerate(zip(expected, as_means, strict=True)) if not _agree(*pair)}
            results = _rehearse(lambda: _run_share(model, call, share, sums)) if sums else expected
            return sums if all(map(_agree, expected, results)) else None
    except ValueError:  # it may need a batch of a fixed size; any other cause will show again in the real call
        return None


def run_jointly(model: Layer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`model._run`. A batch with fewer samples than there are ranks is run whole by each."""
    world = ranks.world
    assert world is not None
    call = nest.map_leaves(
        lambda x: as_tensor(x) if devices.is_array(x) or isinstance(x, Tensor) else x, (args, kwargs)
    )
    lengths = {len(x) for x in nest.flatten(call) if isinstance(x, Tensor) and x.ndim}
    if len(lengths) != 1 or (total := lengths.pop()) < world.size:
        weights = len(model.weights)
        if not model.built or any(not layer.built for layer in model._flatten_layers()):
            _rehearse(lambda: _run(model, call))
        if len(model.weights) != weights:
            broadcast_weights(model, world)
        return _run(model, call)[0]
    tried, training = trials.setdefault(model, {}), bool(kwargs.get("training"))
    if training not in tried:
        few = Share(world, min(total, 2 * world.size + 1))
        sample = nest.map_leaves(lambda x: with_rows_moved(x, lambda rows: Tensor(rows.data[: few.total])), call)
        tried[training] = world.broadcast(_try_sharing(model, sample, few), "a trial of the model")
        if tried[training] is None and world.rank == 0:
            warnings.warn(
                f"The model {model.name!r} does not give the same results on parts of a batch as on the whole, so every"
                " rank runs it on the whole, which is no faster. A layer may mix samples, or use NumPy's randomness.",
                stacklevel=2,
            )
    sums = tried[training]
    return (_run(model, call) if sums is None else _run_share(model, call, Share(world, total), sums))[0]
