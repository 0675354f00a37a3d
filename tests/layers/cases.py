"""What a row of the layer table is. Each method takes the framework to build in: layerkit, or Keras."""

from typing import NamedTuple

import numpy as np

import layerkit


class Feed(NamedTuple):
    """One input of a case."""

    shape: tuple  # without the batch axis
    dtype: str = "float"  # "float" stands for the type that the test runs in
    values: tuple = ()  # what an input of integers or strings is drawn from
    is_masked: bool = False  # whether it is padded with zeros, and goes through `Masking` first

    def type(self, dtype):
        return dtype if self.dtype == "float" else self.dtype

    def array(self, rng, batch, dtype):
        if self.values:
            return rng.choice(np.array(self.values, object if self.dtype == "string" else self.dtype), self.size(batch))
        x = rng.standard_normal(self.size(batch)).astype(dtype)
        if self.is_masked:
            x[0::3, -2:] = x[1::3, :1] = x[1::3, 2:3] = 0  # padded at the end; padded in front, with a hole; whole
        return x

    def size(self, batch):
        return (batch, *self.shape)


def masked(*shape):
    return Feed(shape, is_masked=True)


def drawn(values, *shape):
    """An input of integers or of strings."""
    return Feed(shape, "string" if isinstance(values[0], str) else "int32", tuple(values))


class Inner:
    """A layer that is another's argument."""

    def __init__(self, name, /, **arguments):
        self.name, self.arguments = name, arguments


def _make(framework, name, arguments, dtype):
    def resolve(value):
        if isinstance(value, list):
            return [resolve(each) for each in value]
        return _make(framework, value.name, value.arguments, dtype) if isinstance(value, Inner) else value

    if framework is not layerkit:  # with respect_mask=False, a layer is to do what Keras's does
        arguments = {key: value for key, value in arguments.items() if key != "respect_mask"}
    typed = {} if dtype == "float32" else {"dtype": dtype}
    return getattr(framework.layers, name)(**{key: resolve(value) for key, value in arguments.items()}, **typed)


class Case(NamedTuple):
    name: str  # of the class
    arguments: dict
    inputs: tuple
    in_keras: bool  # whether Keras has the layer and these arguments, with the same meaning
    is_random: bool  # in training
    call: object  # a function of the layer and the input tensors, where that is not `layer(x)` or `layer([a, b])`
    is_inexact: bool  # whether training, by design, follows no true gradient, and may change the next call's result

    def layer(self, framework=layerkit, dtype="float32"):
        return _make(framework, self.name, self.arguments, dtype)

    def arrays(self, batch=3, dtype="float32", seed=0):
        """A list with an array for each input."""
        rng = np.random.default_rng(seed)
        return [feed.array(rng, batch, dtype) for feed in self.inputs]

    def apply(self, layer, inputs, framework=layerkit, dtype="float32"):
        """Calls the layer on a list of real or symbolic inputs."""
        pairs = zip(self.inputs, inputs, strict=True)
        inputs = [framework.layers.Masking(dtype=dtype)(x) if feed.is_masked else x for feed, x in pairs]
        return self.call(layer, *inputs) if self.call else layer(inputs if len(inputs) > 1 else inputs[0])

    def model(self, framework=layerkit, dtype="float32"):
        """A functional model around a new layer. It takes `arrays()`, and gives a tensor or a flat list of them."""
        inputs = [framework.Input(feed.shape, dtype=feed.type(dtype)) for feed in self.inputs]
        outputs = flatten(self.apply(self.layer(framework, dtype), inputs, framework, dtype))
        return framework.Model(inputs, outputs if len(outputs) > 1 else outputs[0], dtype=dtype)


def flatten(outputs):
    return [leaf for each in outputs for leaf in flatten(each)] if isinstance(outputs, (list, tuple)) else [outputs]


def row(name, /, *inputs, keras=True, random=False, call=None, inexact=False, **arguments):
    """A case of the layer `name`. An input is a `Feed`, or the shape of a sample of floats."""
    feeds = tuple(each if isinstance(each, Feed) else Feed(each) for each in inputs)
    return Case(name, arguments, feeds, keras, random, call, inexact)


def randomize(layer, seed=0):
    """Gives a built layer or model weights that are nothing like its first ones, and returns them."""
    rng = np.random.default_rng(seed)

    def draw(weight):
        if "float" not in weight.dtype:
            return np.array(weight.numpy())
        is_spread = "variance" in weight.name or "stddev" in weight.name
        values = rng.uniform(0.5, 2, weight.shape) if is_spread else rng.normal(0, 0.4, weight.shape)
        return np.asarray(values, weight.dtype)

    weights = [draw(weight) for weight in layer.weights]
    layer.set_weights(weights)
    return weights


def assert_close(found, expected, tolerance):
    """Floats agree to a share of the largest expected value, or of 1. Anything else agrees exactly."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    if expected.dtype.kind == "f":
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1))
    else:
        np.testing.assert_array_equal(found, expected)
