"""What a resumed run needs besides the weights: the optimizers' arrays, and where each source of randomness stands."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks, nest, transaction
from layerkit.autodiff.variable import Variable
from layerkit.formats.contents import Contents, StoredArray
from layerkit.formats.old import arrays as old_arrays
from layerkit.layers import RNN, Layer
from layerkit.models.storage import tree
from layerkit.models.storage.assignment import Placed, replace_value, target_of
from layerkit.models.training.trainer import Trainer
from layerkit.optimizers import Optimizer
from layerkit.random import SeedGenerator


def capture(model: Trainer) -> dict[str, Any]:
    """The part that Keras has no place for, as plain data."""
    places = {id(variable): index for index, variable in enumerate(model.weights)}
    state: dict[str, Any] = {"shuffling": model._shuffle_state, "generators": {}, "optimized": {}, "recurrent": {}}
    for path, owner in tree.walk(model):
        if isinstance(owner, RNN) and owner.states is not None:
            state["recurrent"][path] = [each.on_host().tolist() for each in nest.flatten(owner.states)]
        if isinstance(owner, Layer) and (generators := owner._held(SeedGenerator)):
            state["generators"][path] = [generator.state for generator in generators]
        elif isinstance(owner, Optimizer) and owner.built:
            state["optimized"][path] = [places.get(id(variable)) for variable in tree.optimized_weights(model, owner)]
    return state


def restore_rest(model: Trainer, state: Mapping[str, Any]) -> None:
    """Takes back what `capture` gave, other than for optimizers."""

    def pair(values: Any) -> tuple[int, ...]:
        return checks.integers("a saved seed and count", values, 2, minimum=0)

    if "shuffling" in state:
        transaction.change(model, "_shuffle_state", pair(state["shuffling"]))
    for path, owner in tree.walk(model):
        if isinstance(owner, RNN) and (rows := state.get("recurrent", {}).get(path)):
            for variable, values in zip(nest.flatten(owner._kept_states(len(rows[0]))), rows, strict=True):
                variable.assign(values)
        if isinstance(owner, Layer):
            saved = state.get("generators", {}).get(path, ())
            for generator, values in zip(owner._held(SeedGenerator), saved, strict=False):
                transaction.change(generator, "state", pair(values))


def stored_optimizers(model: Trainer, contents: Contents) -> list[tuple[str, Optimizer, list[StoredArray]]]:
    """The model's optimizers for which the file has state."""
    found = []
    for path, owner in tree.walk(model):
        if isinstance(owner, Optimizer):
            arrays = contents.optimizer if path == "optimizer" else getattr(contents.tree.get(path), "arrays", [])
            found += [(path, owner, arrays)] if arrays else []
    return found


def restore_optimizer(
    model: Trainer,
    path: str,
    optimizer: Optimizer,
    stored: list[StoredArray],
    contents: Contents,
    placed: Sequence[Placed],
) -> None:
    """Builds the optimizer as it was built before, and gives it the arrays. Raises if they do not fit."""
    weights = model.trainable_weights
    if (places := contents.state.get("optimized", {}).get(path)) is not None:
        if None in places:
            raise ValueError("it trained variables that are not among the model's weights")
        weights = list(map(model.weights.__getitem__, places))
    if places is not None or any(array.shape for array in stored):
        optimizer._prepare(weights)
    variables = optimizer._variables_for(weights)
    if contents.writer.generation < 3:
        pairs = _from_keras_2(
            optimizer, [each for each in variables if each is not optimizer._learning_rate], stored, contents, placed
        )
    else:
        pairs = _in_order(variables, stored)
    with transaction.Transaction():
        for variable, value in pairs:
            replace_value(variable, value)


def _in_order(variables: list[Variable], stored: list[StoredArray]) -> Any:
    expected, found = [variable.shape for variable in variables], [array.shape for array in stored]
    if expected != found:
        raise ValueError(
            f"expected {len(expected)} arrays of shapes {expected!s:.200}, got {len(found)}: {found!s:.200}"
        )
    return ((variable, array.read()) for variable, array in zip(variables, stored, strict=True))


def _from_keras_2(
    optimizer: Optimizer,
    variables: list[Variable],
    stored: list[StoredArray],
    contents: Contents,
    placed: Sequence[Placed],
) -> Any:
    """`variables` leave out the learning rate, as Keras 2's files do."""
    slots = list(optimizer._slots.values())
    if contents.layers is None or stored[0].name == "iteration:0":
        # From 2.11 the order is Keras 3's, but SGD has momenta even if it uses none.
        return _in_order(variables, stored if any(slots) else stored[: len(variables)])
    count = next((index for index, array in enumerate(stored) if array.shape), len(stored))
    counters = [each for each in variables if not each.shape]
    pairs = [(variable, array.read()) for variable, array in zip(counters, stored[:count], strict=False)]
    trained = [each for each in placed if any(variable.trainable for variable in each.layer._own_weights())]
    weights = [
        array
        for each in trained
        for array in each.arrays[: len(each.arrays) - len(each.layer._non_trainable_variables)]
    ]
    # One block of arrays for each kind of state. Any blocks beyond those that we need are placeholders.
    for slot in range(len(slots[0]) if slots else 0):
        block = stored[count + slot * len(weights) :][: len(weights)]
        values = iter(_in_weight_order(block, weights, contents))
        for each in trained:
            own = [next(values).read() for _ in range(len(each.arrays) - len(each.layer._non_trainable_variables))]
            arrays = old_arrays.rearrange(target_of(each.layer), own, each.conventions)
            for variable, array in zip(each.layer._trainable_variables, arrays, strict=True):
                pairs.append((optimizer._slots[variable][slot], array))
    return pairs


def _in_weight_order(block: list[StoredArray], weights: list[StoredArray], contents: Contents) -> list[StoredArray]:
    """Up to Keras 2.0 the optimizer's weights were often sorted by name. The shapes must say whether they were."""
    natural = list(range(len(weights)))
    orders = [natural]
    if (contents.writer.release or (1,)) < (2, 1):
        orders.append(sorted(natural, key=lambda index: weights[index].name))
    fitting = {tuple(order) for order in orders if [weights[i].shape for i in order] == [each.shape for each in block]}
    if len(fitting) != 1:
        raise ValueError("its arrays fit the weights in " + ("more than one order" if fitting else "no known order"))
    return [block[index] for index in np.argsort(fitting.pop())]
