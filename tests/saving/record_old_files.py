"""Has an old Keras write small models and its own predictions, as `files/keras-<version>.zip`.

    PYTHONPATH=<a folder with that Keras> python record_old_files.py

Keras 0.3.3, 1.0.5, 1.2.2 and 2.2.4 ran on Theano 1.0.5 with NumPy 1.23; tf-keras is used if there is no Theano.
"""

import collections
import collections.abc
import importlib.util
import inspect
import os
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

if importlib.util.find_spec("theano"):
    os.environ.update(KERAS_BACKEND="theano", THEANO_FLAGS="linker=py,blas.ldflags=,optimizer=None,floatX=float32")
    # What Python and SciPy have moved since.
    inspect.getargspec = inspect.getfullargspec
    collections.Iterable, collections.Callable = collections.abc.Iterable, collections.abc.Callable
    from scipy.signal import _signaltools, _sigtools

    sys.modules.update({"scipy.signal.signaltools": _signaltools, "scipy.signal.sigtools": _sigtools})
    import keras
    from keras import layers as L
    from keras import models as M
    from theano.tensor.signal.pool import Pool

    # Theano's Python code for pooling cannot pad.
    Pool.make_thunk = lambda self, node, stored, computed, no_recycling, impl=None: self.make_c_thunk(
        node, stored, computed, no_recycling
    )
else:
    import tensorflow as tf
    import tf_keras as keras

    L, M = keras.layers, keras.models

S = M.Sequential
rng = np.random.RandomState(0)


def keras_0():
    from keras.layers.advanced_activations import LeakyReLU, PReLU
    from keras.layers.convolutional import Convolution1D, Convolution2D, MaxPooling1D, MaxPooling2D, ZeroPadding2D
    from keras.layers.core import Dense, Flatten, Highway, MaxoutDense, Merge, Reshape, TimeDistributedMerge
    from keras.layers.embeddings import Embedding
    from keras.layers.normalization import BatchNormalization
    from keras.layers.recurrent import GRU, LSTM

    image = [
        ZeroPadding2D((1, 2), input_shape=(2, 7, 6)),
        Convolution2D(3, 3, 3, subsample=(2, 2), border_mode="same"),
        BatchNormalization(axis=1, epsilon=0.01),
        PReLU(),
        MaxPooling2D(border_mode="same"),
        Reshape((9, 3)),
        Convolution1D(2, 2, border_mode="same"),
        MaxPooling1D(),
        Flatten(),
    ]
    yield "image", S(image), [(2, 7, 6)]
    words = S([Embedding(5, 3, input_length=4), LSTM(2, return_sequences=True), GRU(3, go_backwards=True)])
    steps = S([Dense(6, input_dim=3), BatchNormalization(), Reshape((2, 3)), TimeDistributedMerge("ave")])
    yield "merge", S([Merge([words, steps], mode="mul"), Highway(), MaxoutDense(2)]), [[4], (3,)]
    graph = M.Graph()
    graph.add_input("x", (3,))
    graph.add_node(Dense(3), "deep", input="x")
    graph.add_node(Dense(3), "shallow", input="x")
    graph.add_node(S([Dense(3, input_dim=3), LeakyReLU(0.2), Dense(3)]), "nested", input="deep")
    graph.add_node(Dense(3), "joined", inputs=["shallow", "nested"])
    graph.add_output("y", inputs=["joined", "deep"], merge_mode="ave")
    yield "graph", graph, [(3,)]


def early_keras_1():
    layers = [L.Convolution1D(3, 3, subsample_length=2, border_mode="same", input_shape=(8, 2))]
    yield "steps", S([*layers, L.BatchNormalization(epsilon=0.01), L.SimpleRNN(2)]), [(8, 2)]


def keras_1():
    for order, shape, size in (("th", (2, 6, 7), (None, 2, 6, 8)), ("tf", (6, 7, 2), (None, 6, 8, 2))):
        keras.backend.set_image_dim_ordering(order)
        layers = [
            L.AtrousConvolution2D(3, 2, 3, atrous_rate=(1, 2), border_mode="same", input_shape=shape),
            L.AveragePooling2D((5, 2), (2, 2), border_mode="same"),
            L.Deconvolution2D(2, 3, 3, size, subsample=(2, 2), border_mode="same"),
            L.Cropping2D(((1, 2), (2, 3))),
            L.ZeroPadding2D((1, 0, 0, 2)),
            L.LocallyConnected2D(2, 2, 3),
            L.UpSampling2D((1, 2)),
            L.Flatten(),
        ]
        yield f"image_{order}", S(layers), [shape]
    clip = L.ConvLSTM2D(2, 3, 3, dim_ordering="th", border_mode="same", input_shape=(3, 2, 4, 5))
    yield "clip", S([clip]), [(3, 2, 4, 5)]
    yield "volume", S([L.Convolution3D(2, 2, 3, 2, dim_ordering="th", input_shape=(2, 3, 4, 3))]), [(2, 3, 4, 3)]
    layers = [
        L.Embedding(5, 3, input_length=4, mask_zero=True),
        L.Bidirectional(L.LSTM(2, return_sequences=True)),
        L.TimeDistributed(L.Dense(3, activation="hard_sigmoid")),
        L.LSTM(2, return_sequences=True, consume_less="gpu"),
        L.GRU(3),
    ]
    yield "recurrent", S(layers), [[4]]
    left = S([L.Dense(3, input_dim=3), L.SReLU(), L.Dense(3), L.BatchNormalization(mode=1)])
    right = S([L.Dense(3, input_dim=3), L.ParametricSoftplus(), L.BatchNormalization(mode=2), L.ThresholdedReLU(0.1)])
    yield "merge", S([L.Merge([left, right], mode="cos"), L.Flatten(), L.Dense(2)]), [(3,), (3,)]
    yield "nested", nested(lambda pair: L.merge(pair, mode="max")), [(3,), (3,)]
    yield "trained", S([L.Convolution1D(2, 2, input_shape=(4, 2)), L.LSTM(2), L.Dense(2)]), [(4, 2)]


def nested(merge):
    """A shared inner graph with a frozen layer, whose arrays a file lists out of order."""
    x = L.Input((3,))
    inner = M.Model(x, L.Dense(3)(L.BatchNormalization()(L.Dense(3, trainable=False)(x))))
    a, b, shared = L.Input((3,)), L.Input((3,)), S([L.Dense(3, input_shape=(3,))])
    return M.Model([a, b], shared(merge([inner(shared(a)), inner(b)])))


def keras_2():
    for order, shape in (("first", (2, 6, 7)), ("last", (6, 7, 2))):
        keras.backend.set_image_data_format(f"channels_{order}")
        layers = [
            L.Conv2D(3, (4, 3), strides=(1, 2), padding="same", input_shape=shape),
            L.SeparableConv2D(2, 3, strides=2, padding="same"),
            L.Conv2DTranspose(2, 3, strides=2, padding="same"),
            L.MaxPooling2D(3, 2, padding="same"),
            L.LocallyConnected2D(2, (2, 1)),
            L.ReLU(6.0),
            L.Flatten(),
        ]
        yield f"image_{order}", S(layers), [shape]
    yield "clip", S([L.ConvLSTM2D(2, 3, strides=2, padding="same", input_shape=(3, 4, 6, 2))]), [(3, 4, 6, 2)]
    x = L.Input((4, 2))
    _, *state = L.LSTM(2, return_state=True)(L.Conv1D(2, 2, padding="causal")(x))
    y = L.Bidirectional(L.GRU(2, reset_after=True))(L.LSTM(2, return_sequences=True)(x, initial_state=state))
    yield "states", M.Model(x, L.LeakyReLU(0.1)(y)), [(4, 2)]
    yield "nested", nested(L.maximum), [(3,), (3,)]
    yield "trained", S([L.Conv1D(2, 2, input_shape=(4, 2)), L.Flatten(), L.Dense(2)]), [(4, 2)]


def tf_keras():
    x = L.Input((4, 3))
    y = L.DepthwiseConv1D(2, padding="same")(x)
    y = 1.0 - tf.concat([y * 2.0 + x, tf.nn.relu(x) / np.arange(1.0, 4.0, dtype="float32")], axis=-1)[..., 1::2]
    y = tf.reshape(tf.reduce_mean(y**2, axis=1, keepdims=True), (-1, 3)) - y[:, 0]
    yield "ops", M.Model(x, L.LayerNormalization()(y)), [(4, 3)]
    yield "attention", M.Model(x, L.MultiHeadAttention(2, 3)(x, L.Dense(2)(x))), [(4, 3)]
    layers = [L.Embedding(5, 3, mask_zero=True), L.GRU(2, recurrent_activation="hard_sigmoid", return_sequences=True)]
    yield "masked", S([*layers, L.Conv1D(2, 2), L.GlobalMaxPooling1D()]), [[4]]
    yield "nested", nested(L.maximum), [(3,), (3,)]
    yield "trained", S([L.Dense(2, input_shape=(2,)), L.Dense(2)]), [(2,)]


def randomize(model):
    for layer in model.nodes.values() if hasattr(model, "input_order") else model.layers:
        if hasattr(layer, "layers") and layer.layers:
            randomize(layer)
        elif hasattr(layer, "get_weights"):
            low = 0.3 if type(layer).__name__ == "BatchNormalization" else -0.9
            layer.set_weights([rng.uniform(low, 0.9, w.shape).astype("float32") for w in layer.get_weights()])


def record(folder, name, model, shapes):
    """A shape that is a list asks for token ids. A model called `trained` also records its next step."""
    xs = [rng.randint(0, 5, (3, *s)) if isinstance(s, list) else rng.randn(3, *s).astype("float32") for s in shapes]
    x, extra = xs if len(xs) > 1 else xs[0], {}
    randomize(model)
    is_graph = hasattr(model, "input_order")
    model.compile(optimizer="adam", loss={"y": "mse"} if is_graph else "mse")
    for _ in range(2 if name == "trained" else 0):
        model.train_on_batch(x, np.ones((3, 2)))
    y = model.predict({"x": x})["y"] if is_graph else model.predict(x, verbose=0)
    if hasattr(model, "save"):
        model.save(f"{folder}/{name}.h5")
    if keras.__name__ == "tf_keras" and name != "ops":  # it cannot put an ellipsis in one
        model.save(f"{folder}/{name}.keras")
    (folder / f"{name}.json").write_text(model.to_json())
    model.save_weights(f"{folder}/{name}_weights.h5")
    if name == "trained":
        model.train_on_batch(x, np.ones((3, 2)))
        extra["after_a_step"] = model.predict(x, verbose=0)
    np.savez(folder / f"{name}.npz", *xs, y=y, **extra)


if __name__ == "__main__":
    models = {"0.3.3": keras_0, "1.0.5": early_keras_1, "1.2.2": keras_1, "2.2.4": keras_2}.get(
        keras.__version__, tf_keras
    )
    destination = Path(__file__).with_name("files") / f"keras-{keras.__version__}.zip"
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(destination, "w", zipfile.ZIP_DEFLATED) as archive:
        for case in models():
            record(Path(folder), *case)
        for path in sorted(Path(folder).iterdir()):
            archive.write(path, path.name)
