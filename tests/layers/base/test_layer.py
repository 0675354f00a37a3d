"""Writing a layer of one's own, and what the built-in ones refuse."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import Input, Sequential, layers, ops

X = np.arange(6, dtype="float32").reshape(2, 3)


class Affine(layers.Layer):
    def build(self, input_shape):
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.scale = self.add_weight(shape=input_shape[-1:], initializer="ones", regularizer=lambda w: ops.sum(w))

    def call(self, inputs, training=False):
        if training:
            self.count.assign_add(1)
        self.add_loss(ops.sum(inputs))
        return inputs * self.scale


class Block(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.parts = {"first": [layers.Dense(4)], "second": (Affine(),)}

    def call(self, inputs):
        return self.parts["second"][0](self.parts["first"][0](inputs))


class BlockWithShapeRule(Block):
    def compute_output_shape(self, input_shape):
        return input_shape[0], 4


@pytest.mark.parametrize("cls", [Block, BlockWithShapeRule])
def test_the_layers_inside_are_built_and_tracked(cls):
    model = Sequential([Input((3,)), cls()])
    assert model.output_shape == (None, 4)
    assert [weight.shape for weight in model.weights] == [(3, 4), (4,), (4,), ()]
    assert [weight.shape for weight in model.non_trainable_weights] == [()]


def test_tracking_follows_attributes_as_they_change():
    block, extra = Block(), keras.Variable(1.0)
    block(X)
    assert len(block.weights) == 4
    block.parts["first"].append(built(layers.Dense(1), 2))
    assert len(block.weights) == 6
    del block.parts
    assert block.weights == []
    block.pair = (0, extra)
    assert block.weights[0] is extra


def test_training_reaches_a_layer_through_one_that_does_not_ask_for_it():
    block = Block()
    for training in (True, False, None, True):
        block(X, training=training)
    assert float(block.parts["second"][0].count) == 2


def test_losses_are_those_of_the_last_call_and_the_penalties():
    layer = Affine()
    layer(X)
    layer(2 * X)
    assert [float(term) for term in layer.losses] == [30, 3]
    layer.trainable = False
    assert [float(term) for term in layer.losses] == [30]


def test_finding_shapes_leaves_no_trace():
    layer = Affine()
    assert layer(Input((None, 3)), training=True).shape == (None, None, 3)
    assert float(layer.count) == 0
    assert len(layer.losses) == 1


def test_build_and_call_with_several_tensors():
    class Gate(layers.Layer):
        def build(self, values_shape, gate_shape):
            self.shapes = values_shape, gate_shape

        def call(self, values, gate, values_mask=None):
            return {"gated": values * gate, "real": ops.sum(ops.cast(values_mask, "int32"))}

    gate = Gate()
    y = gate(layers.Masking()(X[..., None]), gate=np.float64([2]))
    assert gate.shapes == ((2, 3, 1), (1,))
    assert (y["gated"].dtype, y["gated"].numpy().sum(), int(y["real"])) == ("float32", 30, 5)


def test_a_failed_build_leaves_no_weights():
    layer = layers.Conv1D(2, 3, untie_biases=True)
    with pytest.raises(ValueError, match="known size"):
        layer(Input((None, 4)))
    assert (layer.built, layer.weights) == (False, [])
    assert layer(Input((5, 3))).shape == (None, 3, 2)


def test_building_twice_keeps_the_weights():
    layer = layers.Dense(2, kernel_initializer="ones")
    layer.build((None, 3))
    kernel = layer.kernel
    layer.build((None, 3))
    assert len(layer.weights) == 2
    assert layer.kernel is kernel


def test_taking_the_activation_away_gives_the_logits():
    model = Sequential([layers.Dense(2, "softmax", kernel_initializer="ones")])
    assert model.predict_on_batch(X).tolist() == [[0.5, 0.5]] * 2
    model.layers[-1].activation = None
    assert model.predict_on_batch(X).tolist() == [[3, 3], [12, 12]]


def test_a_layer_made_anew_in_each_call_gets_a_warning():
    class Forgetful(layers.Layer):
        def call(self, inputs):
            return layers.Dense(2)(layers.ReLU()(inputs))

    with pytest.warns(UserWarning, match="new Dense.*__init__ or build") as caught:
        Forgetful()(X)
    assert len(caught) == 1


def test_forgetting_the_base_constructor_is_named():
    class Hasty(layers.Layer):
        def __init__(self):
            self.units = 3

    with pytest.raises(AttributeError, match=r"Hasty.__init__ must first call super"):
        Hasty()(X)


def test_set_weights_changes_all_or_nothing():
    layer = layers.Dense(2, kernel_initializer="ones")
    layer(X)
    with pytest.raises(ValueError, match=r"bias.*\(2,\).*\(3,\)"):
        layer.set_weights([np.zeros((3, 2)), np.zeros(3)])
    assert layer.get_weights()[0].all()


def built(layer, *shape):
    layer(Input(shape))
    return layer


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: built(layers.Conv2D(2, 9, name="it"), 8, 8, 1), "spans 9 .* size 8"),
        (lambda: built(layers.Conv1D(2, 3, dilation_rate=4, name="it"), 8, 1), "spans 9 .* size 8"),
        (lambda: built(layers.MaxPooling2D(9, name="it"), None, 8, 1), "spans 9 .* size 8"),
        (lambda: built(layers.Conv1D(2, 9, name="it"), None, 1)(np.ones((1, 8, 1))), "spans 9 .* size 8"),
        (lambda: built(layers.Conv2D(2, 3, name="it"), 8, 8), r"4 axes.*\(None, 8, 8\)"),
        (lambda: built(layers.Conv1D(2, 3, name="it"), 8, 2)(np.ones((1, 8, 5))), r"size 2 .*\(1, 8, 5\)"),
        (lambda: built(layers.Dense(2, name="it"), 4)(X), r"size 4 .*\(2, 3\)"),
        (lambda: built(layers.Dense(2, name="it"), None), r"known.*\(None, None\)"),
        (lambda: layers.Dense(2, name="it")([X]), "one tensor.*list of 1"),
        (lambda: layers.Conv2D(4, 3, groups=3, name="it"), "groups=3.* 4 filters"),
        (lambda: built(layers.Conv2D(6, 3, groups=3, name="it"), 8, 8, 4), "groups=3.* 4 input channels"),
        (lambda: layers.Conv2D(6, (3, 0), name="it"), r"kernel_size.*at least 1.*\(3, 0\)"),
        (lambda: layers.Conv3D(6, 3, strides=0, name="it"), "strides.*at least 1.*got 0"),
        (lambda: layers.SumPooling1D(0, name="it"), "pool_size.*at least 1.*got 0"),
        (lambda: layers.KMaxPooling1D(0, name="it"), "k must.*at least 1.*got 0"),
        (lambda: layers.DynamicKMaxPooling1D(0.5, 0, name="it"), "k_min.*at least 1.*got 0"),
        (lambda: layers.DynamicKMaxPooling1D(0.5, name="it")(X[..., None], lengths=[3]), "each of 2 samples"),
        (lambda: built(layers.Folding(name="it"), 3, 5), "even.*got 5"),
        (lambda: layers.MaxPooling2D(2, padding=2, name="it"), r"window 2.*\(2, 2\)"),
        (lambda: layers.MaxPooling2D(2, padding=1, ignore_border=False, name="it"), "ignore_border=False.*padding"),
        (lambda: built(layers.Cropping1D(2, name="it"), 4, 1), "nothing would be left"),
        (lambda: layers.Conv1D(2, 2, name="it")(X[..., None], mask=np.ones((2, 4), bool)), r"\(2, 3\).*\(2, 4\)"),
        (lambda: layers.Embedding(5, 2, name="it")([[1, 7]]), "0 to 4, got 7"),
        (lambda: layers.Embedding(5, 2, name="it")([[-1]]), "0 to 4, got -1"),
        (lambda: layers.Embedding(5, 2, name="it")([[1.5]]), "0 to 4, got 1.5"),
        (lambda: layers.Conv2D(6, 3, padding="sme", name="it"), "'sme'.*'same'"),
        (lambda: layers.Dense(6, activation="rleu", name="it"), "'rleu'.*'relu'"),
        (lambda: layers.Dense(6, activaton="relu", name="it"), "'activaton'.*'activation'"),
    ],
)
def test_an_error_names_the_layer_and_the_numbers(mistake, message):
    with pytest.raises(ValueError, match=f"'it'.*{message}"):
        mistake()


def test_a_softmax_over_one_unit_gets_a_warning():
    with pytest.warns(UserWarning, match="softmax over one unit"):
        keras.layers.Dense(1, activation="softmax")
