"""The padding rule as a property of every row of the layer table that takes a sequence of floats."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from tests.layers.cases import assert_close, flatten, randomize, row
from tests.layers.table import CASES, FIRST, Inner, attend

# Rows whose arguments matter only under a mask.
MORE = [
    row("Reshape", (6, 4), target_shape=(-1, 4)),
    row("Reshape", (6, 4), target_shape=(-1, 8)),
    row("Reshape", (6, 4), target_shape=(-1, 6)),
    row("Reshape", (6, 4), target_shape=(-1, 2, 2)),
    row("Reshape", (6, 1), target_shape=(-1,)),
    row("Reshape", (6, 4), target_shape=(1, -1, 4)),
    row("Flatten", (6, 1)),
    row("Permute", (6, 4), dims=(2, 1)),
    row("UnitNormalization", (6, 4), axis=1),
    row("LayerNormalization", (6, 4), axis=[1, 2], center=False, scale=False),
    row("Softmax", (6, 4), axis=1),
    row("EinsumDense", (6, 4), equation="abc,cd->adb", output_shape=(3, None)),
    row("Concatenate", (6, 4), (6, 2), axis=-1),
    row("Concatenate", (6, 4), (6, 4), axis=1),
    row("Dot", (6, 4), (6, 3), axes=1, normalize=True),
    row("Dot", (6, 4), (6, 4), axes=2),
    row("RNN", (6, 4), cell=Inner("GRUCell", units=2), zero_output_for_mask=True),
    row("Bidirectional", (6, 4), layer=Inner("GRU", units=2, go_backwards=True, return_sequences=True)),
    row("Conv2D", (6, 4, 2), filters=2, kernel_size=3, padding="same"),
    row("MultiHeadAttention", (3, 2, 4), (3, 2, 4), num_heads=2, key_dim=2, attention_axes=1, call=attend()),
]
ROWS = CASES | {f"{case.name}-masked-{index}": case for index, case in enumerate(MORE)}


def is_sequential(case):
    cls, feed = getattr(layers, case.name), case.inputs[0]
    is_ours = ".preprocessing." not in cls.__module__
    return is_ours and feed.dtype == "float" and len(feed.shape) > 1


# Each place of these meets weights of its own in what follows, or has them, so that the steps are not kept.
ENDS_THE_SEQUENCE = {"Flatten-1", "Flatten-2", "LocallyConnected2D-1"}
ENDS_THE_SEQUENCE |= {name for name, case in ROWS.items() if case.arguments.get("untie_biases") and "2D" in name}
SEQUENTIAL = {
    name: case._replace(
        inputs=tuple(feed._replace(is_masked=False) for feed in case.inputs),
        arguments={key: value for key, value in case.arguments.items() if key != "respect_mask"},
    )
    for name, case in ROWS.items()
    if is_sequential(case) and name not in ENDS_THE_SEQUENCE
}
TIED_TO_ANOTHER_INPUT = [SEQUENTIAL["Dot-2"]]
every_case = pytest.mark.parametrize("case", SEQUENTIAL.values(), ids=SEQUENTIAL)


def step_axis(case):
    return 2 if case.arguments.get("data_format") == FIRST and "LSTM" not in case.name else 1


def padded(case, arrays, real, seed):
    """The inputs that have the first one's steps, spread over the real places, with noise in the others."""
    rng, axis, inputs = np.random.default_rng(seed), step_axis(case), []
    for array in arrays:
        if array.ndim < 3 or array.shape[axis] != arrays[0].shape[axis]:
            inputs.append(ops.convert_to_tensor(array))
            continue
        steps = np.moveaxis(array, axis, 1)
        wide = 9 * rng.standard_normal((*real.shape, *steps.shape[2:])).astype("float32")
        for sample, places, values in zip(wide, real, steps, strict=True):
            sample[places] = values[: places.sum()]
        x = ops.convert_to_tensor(wide).with_mask(ops.convert_to_tensor(real))
        inputs.append(x if axis == 1 else layers.Permute((2, 1, *range(3, array.ndim)))(x))
    return inputs


def real_values(y, index):
    values = y.numpy()[index]
    return (values if y.mask is None else values[y.mask.numpy()[index]]).reshape(-1)


def outputs(case, layer, inputs):
    results = flatten(case.apply(layer, inputs))
    return results[:1] if "Attention" in case.name else results  # the scores are for looking at


def built(case):
    layer = case.layer()
    case.apply(layer, case.arrays())
    randomize(layer)
    return layer


@every_case
def test_what_padding_holds_changes_nothing(case):
    layer, arrays = built(case), case.arrays()
    real = np.ones((3, arrays[0].shape[step_axis(case)]), bool)
    real[0, -1] = real[1, 0] = False
    for one, other in zip(*(outputs(case, layer, padded(case, arrays, real, seed)) for seed in (1, 2)), strict=True):
        for index in range(3):
            assert_close(real_values(one, index), real_values(other, index), 1e-5)


def has_fixed_length(case, layer):
    """Whether it has weights for each step, or was told how many there are."""
    spec, axis = layer.input_spec, step_axis(case)
    is_told = case.name == "Reshape" and -1 not in case.arguments["target_shape"]
    sizes = dict(enumerate(spec.shape or ())) | spec.axes if isinstance(spec, layers.InputSpec) else {}
    return is_told or sizes.get(axis) is not None


@every_case
def test_a_padded_sample_gives_what_it_gives_alone(case):
    layer, arrays = built(case), case.arrays()
    length = arrays[0].shape[step_axis(case)]
    real = np.array([np.roll(np.arange(2 * length) < length, start) for start in (0, 1, length)])
    if has_fixed_length(case, layer) or case in TIED_TO_ANOTHER_INPUT:
        with pytest.raises(ValueError):
            outputs(case, layer, padded(case, arrays, real, 0))
        return
    together = outputs(case, layer, padded(case, arrays, real, 0))
    for y, alone in zip(together, outputs(case, layer, arrays), strict=True):
        for index in range(3):
            assert_close(real_values(y, index), real_values(alone, index), 1e-5)


@every_case
def test_a_graph_knows_the_mask_and_a_file_keeps_the_rule(case):
    inputs = [keras.Input(feed.shape) for feed in case.inputs]
    swap = layers.Permute((2, 1, *range(3, inputs[0].ndim)))
    first = layers.Masking()(inputs[0]) if step_axis(case) == 1 else swap(layers.Masking()(swap(inputs[0])))
    model = keras.Model(inputs, flatten(case.apply(case.layer(), [first, *inputs[1:]])))
    randomize(model)
    arrays = case.arrays()
    np.moveaxis(arrays[0], step_axis(case), 1)[0, -1] = 0
    functions = {value.__name__: value for value in case.arguments.values() if callable(value)}
    twin = keras.models.model_from_json(model.to_json(), functions)
    twin.set_weights(model.get_weights())
    for promised, y, again in zip(model.outputs, flatten(model(arrays)), flatten(twin(arrays)), strict=True):
        masks = [None if each.mask is None else each.mask.shape[1:] for each in (promised, y, again)]
        assert masks == masks[:1] * 3
        np.testing.assert_array_equal(y, again)
        assert y.mask is None or y.mask.tolist() == again.mask.tolist()
