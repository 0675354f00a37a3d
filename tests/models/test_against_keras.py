"""The same script, run on layerkit and on Keras, gives the same layer order, histories, weights and results."""

import numpy as np
import pytest

import layerkit
from tests.support import require

keras = require("keras")
rng = np.random.default_rng(0)
X, Z = rng.standard_normal((22, 5), "float32"), rng.standard_normal((22, 3), "float32")
IMAGES, IDS = (
    rng.random((22, 7, 6, 2), "float32"),
    rng.integers(1, 9, (22, 6)) * (np.arange(6) < rng.integers(1, 7, (22, 1))),
)
LABELS, VALUES, WEIGHTS = np.arange(22) % 3, rng.standard_normal((22, 1), "float32"), rng.random(22, "float32")
SPARSE = "sparse_categorical_crossentropy"


def random_graph(k, seed):
    rng = np.random.default_rng(seed)
    inputs = [k.Input((4,), name=f"in{index}") for index in range(rng.integers(1, 4))]
    tensors, shared = list(inputs), [k.layers.Dense(4, name=f"shared{index}") for index in range(2)]
    for index in range(rng.integers(3, 14)):
        a, b = (tensors[each] for each in rng.integers(max(len(tensors) - 5, 0), len(tensors), 2))
        makers = [
            lambda a, b, name: k.layers.Dense(4, name=name)(a),
            lambda a, b, name: k.layers.Add(name=name)([a, b]),
            lambda a, b, name: shared[rng.integers(2)](a),
            lambda a, b, name: a * b,
            lambda a, b, name: k.Sequential([k.layers.BatchNormalization(), k.layers.Dense(4)], name=name)(a),
        ]
        tensors.append(makers[rng.integers(5)](a, b, f"layer{index}"))
    outputs = [tensors[-1], k.layers.Add(name="all")([tensors[-2], *inputs])][:: rng.choice([1, -1])]
    return k.Model(inputs, outputs)


@pytest.mark.parametrize("seed", range(25))
def test_layers_and_weights_come_in_the_same_order(seed):
    ours, theirs = (random_graph(k, seed) for k in (layerkit, keras))
    assert [layer.name for layer in ours.layers] == [layer.name for layer in theirs.layers]
    assert [weight.name for weight in ours.weights] == [weight.name for weight in theirs.weights]


def convnet(k):
    model = k.Sequential()
    model.add(k.layers.Conv2D(4, 3, kernel_regularizer="l2", use_bias=False, input_shape=(7, 6, 2)))
    for layer in k.layers.BatchNormalization(momentum=0.5), k.layers.ReLU(), k.layers.MaxPool2D(), k.layers.Flatten():
        model.add(layer)
    model.add(k.layers.Dense(3, activation="softmax", activity_regularizer="l1"))
    model.compile("adam", SPARSE, metrics=["accuracy"])
    return model, {"x": IMAGES, "y": LABELS}, {"validation_split": 0.25, "class_weight": {0: 2.0, 2: 0.5}}


def two_heads(k):
    a, b, shared = k.Input((5,), name="a"), k.Input((3,), name="b"), k.layers.Dense(3, activation="tanh")
    joined = k.layers.Concatenate()([shared(k.layers.Dense(3)(a)), shared(b)])
    return [a, b], [k.layers.Dense(1, name="value")(joined), k.layers.Dense(3, "softmax", name="kind")(joined)]


def lists(k):
    model = k.Model(*two_heads(k))
    model.compile("sgd", ["mse", SPARSE], loss_weights=[0.3, 2], metrics=[["mae"], ["accuracy"]])
    data = {"x": [X, Z], "y": [VALUES, LABELS], "sample_weight": [WEIGHTS, WEIGHTS[::-1]]}
    return model, data, {"validation_data": ([X[:7], Z[:7]], [VALUES[:7], LABELS[:7]]), "validation_freq": 2}


def dicts(k):
    (a, b), (value, kind) = two_heads(k)
    model = k.Model({"b": b, "a": a}, {"value": value, "kind": kind})
    loss, weights = {"kind": SPARSE, "value": "mse"}, {"kind": 1.0, "value": 0.5}
    model.compile("sgd", loss, loss_weights=weights, weighted_metrics={"kind": ["accuracy"]})
    data = {"x": {"a": X, "b": Z}, "y": {"value": VALUES, "kind": LABELS}}
    return model, data | {"sample_weight": {"kind": WEIGHTS, "value": WEIGHTS**2}}, {"initial_epoch": 1}


def frozen_base(k):
    base = k.Sequential([k.Input((5,)), k.layers.Dense(4), k.layers.BatchNormalization()])
    base.trainable = False
    model = k.Sequential([base, k.layers.BatchNormalization(), k.layers.Dense(1, activation="sigmoid")])
    model.compile("sgd", "binary_crossentropy", metrics=["accuracy"], weighted_metrics=["mse"])
    return model, {"x": X, "y": LABELS % 2, "sample_weight": WEIGHTS}, {"validation_data": (X, LABELS % 2, WEIGHTS)}


def tagger(k):
    model = k.Sequential([k.Input((6,)), k.layers.Embedding(9, 4, mask_zero=True), k.layers.Dense(3, "softmax")])
    model.compile("sgd", SPARSE)  # on JAX, Keras's metrics lose the mask in training
    # As many real steps in each row, because Keras's mean over batches counts rows where ours counts steps.
    ids = (IDS % 8 + 1) * ((np.arange(len(IDS))[:, None] + np.arange(6)) % 3 > 0)
    return model, {"x": ids, "y": IDS % 3, "sample_weight": IMAGES[:, 0, :, 0]}, {}


def subclassed(k):
    class Scale(k.layers.Layer):
        def build(self, input_shape):
            self.factor = self.add_weight(shape=input_shape[-1:], initializer="ones", constraint="non_neg")
            self.calls = self.add_weight(shape=(), initializer="zeros", trainable=False)

        def call(self, inputs, training=False):
            if training:
                self.calls.assign_add(1.0)
            self.add_loss(k.ops.mean(k.ops.square(inputs)))
            return inputs * self.factor

    class Net(k.Model):
        def __init__(self):
            super().__init__()
            self.blocks = [k.layers.Dense(4), Scale()]
            self.heads = {"z": k.layers.Dense(1), "a": k.layers.Dense(1)}

        def call(self, x, training=False):
            for block in self.blocks:
                x = block(x)
            return self.heads["z"](x) - self.heads["a"](x)

    model = Net()
    model(X)
    model.compile("sgd", lambda y, prediction: k.ops.mean(k.ops.abs(y - prediction), -1), metrics=["mse"])
    return model, {"x": X, "y": VALUES}, {"validation_data": (X, VALUES), "validation_batch_size": 5}


def assert_close(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = [ours[key] for key in theirs], list(theirs.values())
    if isinstance(theirs, list):
        for one, other in zip(ours, theirs, strict=True):
            assert_close(one, other)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Do not pass an `input_shape`")
@pytest.mark.parametrize("script", [convnet, lists, dicts, frozen_base, tagger, subclassed])
def test_training_gives_the_same_numbers(script):
    def results(model, data, options):
        history = model.fit(**data, **options, batch_size=8, epochs=3, shuffle=False, verbose=0)
        return {
            "history": history.history,
            "epochs": history.epoch,
            "evaluate": model.evaluate(**data, batch_size=8, verbose=0),
            "by name": model.evaluate(**data, batch_size=8, verbose=0, return_dict=True),
            "train_on_batch": model.train_on_batch(**data),
            "test_on_batch": model.test_on_batch(**data, return_dict=True),
            "predict": model.predict(data["x"], batch_size=8, verbose=0),
            "weights": model.get_weights(),
        }

    keras.utils.set_random_seed(0)
    ours, theirs = script(layerkit), script(keras)
    ours[0].set_weights(theirs[0].get_weights())
    found, expected = results(*ours), results(*theirs)
    assert_close(found, expected)


def test_callbacks_hear_the_same_calls():
    def heard(k):
        class Listener(k.callbacks.Callback):
            pass

        calls = []
        for hook in [name for name in dir(Listener) if name.startswith("on_") and not name.startswith("on_batch")]:

            def listen(self, *args, hook=hook, **kwargs):
                *numbers, logs = (*args, *kwargs.values()) or [None]
                if not isinstance(logs, dict | None):
                    numbers, logs = [logs], None
                calls.append((hook, numbers, sorted(logs or ())))

            setattr(Listener, hook, listen)
        model = k.Sequential([k.Input((5,)), k.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(X, VALUES, 16, 2, 0, [Listener()], validation_data=(X, VALUES))
        model.predict(X, 16, 0, callbacks=[Listener()])
        return sorted(calls, key=lambda call: "batch_end" in call[0])  # Keras runs those on another thread

    assert heard(layerkit) == heard(keras)
