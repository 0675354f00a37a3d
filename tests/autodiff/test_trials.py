"""The shapes of symbolic results, where sizes are unknown."""

import numpy as np
import pytest

import layerkit
from layerkit import ops
from tests.support import require

N = None


def T(*shape, dtype="float32"):
    return layerkit.KerasTensor(shape, dtype)


SHAPES = {
    "each tied to the other's": (lambda: T(N, 3) + T(2, N), (2, 3)),
    "tied to a large size": (lambda: T(N, 768) + T(2, N), (2, 768)),
    "tied to each other": (lambda: T(N, 3, 4) @ T(3, N, 4, 5), (3, N, 3, 5)),
    "only one is tied": (lambda: ops.einsum("ijk,jkl->li", T(N, 3, 4), T(N, 4, 5)), (5, N)),
    "a multiple": (lambda: ops.split(T(N, N), 5, 1)[0], (N, N)),
    "beyond a far index": (lambda: T(N, N, 2)[:, 500], (N, 2)),
    "an uneven share": (lambda: ops.array_split(T(N, 4), 2)[1], (N, 4)),
    "every fourth sample": (lambda: T(N, 4)[::4], (N, 4)),
    "a long stride": (lambda: T(N, N)[:, ::100], (N, N)),
    "a late start": (lambda: T(N, N)[:, 200:], (N, N)),
    "a short slice is taken to be full": (lambda: T(N, N)[:, :10], (N, 10)),
    "frames of sound": (lambda: ops.stft(T(N, N), 400, 160, 512)[0], (N, N, 257)),
    "long windows": (lambda: ops.extract_sequences(T(N, N), 400, 160), (N, N, 400)),
    "wide pooling": (lambda: ops.max_pool(T(N, N, 2), 50), (N, N, 2)),
    "a late start in a layer": (lambda: layerkit.layers.Lambda(lambda x: x[:, 200:])(T(N, N)), (N, N)),
    "a symbolic count": (lambda: ops.tile(T(2), T(1, dtype="int32")), (N,)),
    "a symbolic bound": (lambda: ops.arange(ops.size(T(N, 2))), (N,)),
    "a symbolic size": (lambda: ops.reshape(T(N, 6), (T(dtype="int32"), 2, -1)), (N, 2, N)),
    "a symbolic shape": (lambda: ops.broadcast_to(1.0, T(3, dtype="int32")), (N, N, N)),
    "a symbolic size that cannot be 0": (lambda: ops.image.resize(T(4, 4, 3), T(2, dtype="int32")), (N, N, 3)),
    "places of floats": (lambda: ops.where(T(2, 3))[0], (N,)),
    "chosen by booleans": (lambda: T(4, 3)[T(4, dtype="bool")], (N, 3)),
    "distinct rows": (lambda: ops.unique(T(5, 4), axis=0), (N, 4)),
    "the way back from distinct values": (lambda: ops.unique(T(5, 4), return_inverse=True)[1], (5, 4)),
    "complex": (lambda: ops.view_as_real(ops.polar(T(N, 3), 1.0)), (N, 3, 2)),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape(name):
    call, expected = SHAPES[name]
    assert call().shape == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T(N, 3) + T(N, 4), "broadcast"),
        (lambda: T(N, 5)[:, 17], "out of bounds"),
        (lambda: ops.unstack(T(N, 3)), "number of results"),
        (lambda: ops.squeeze(T(N, 3), 1), "size not equal to one"),
        (lambda: layerkit.KerasTensor(3), "shape must be"),
    ],
)
def test_refusal(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_ops_and_draws_inside_tensorflows_map():
    tf = require("tensorflow")
    rows = np.arange(12, dtype="float32").reshape(6, 2)
    data = tf.data.Dataset.from_tensor_slices(rows).batch(2)
    mapped = data.map(lambda x: (ops.sum(ops.square(x), -1), layerkit.random.uniform(())))
    assert mapped.element_spec[0].shape.as_list() == [N]
    totals, draws = zip(*mapped.as_numpy_iterator(), strict=True)
    np.testing.assert_array_equal(np.concatenate(totals), (rows**2).sum(1))
    assert len(set(draws)) == 3

    def mix(x):
        count = ops.shape(x)[0]
        return x * ops.reshape(tf.range(count, dtype="float32"), (count, 1)) + ops.ones((count, 2))

    np.testing.assert_array_equal(next(data.map(mix).as_numpy_iterator()), [[1, 1], [3, 4]])
