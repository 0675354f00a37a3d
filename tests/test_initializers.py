import numpy as np
import pytest

import layerkit
from layerkit import initializers
from tests.support import require

SHAPE, INPUTS, OUTPUTS = (3, 3, 40, 90), 360, 810
UNIFORM, TRUNCATED = np.sqrt(3), 2 / 0.8796  # the largest value, in standard deviations


@pytest.mark.parametrize(
    ("name", "options", "mean", "variance", "reach"),
    [
        ("GlorotUniform", {}, 0, 2 / (INPUTS + OUTPUTS), UNIFORM),
        ("GlorotNormal", {}, 0, 2 / (INPUTS + OUTPUTS), TRUNCATED),
        ("HeUniform", {}, 0, 2 / INPUTS, UNIFORM),
        ("HeNormal", {}, 0, 2 / INPUTS, TRUNCATED),
        ("HeNormal", {"input_axes": [0, -1], "output_axes": [1]}, 0, 2 / 270, TRUNCATED),
        ("LecunUniform", {}, 0, 1 / INPUTS, UNIFORM),
        ("LecunNormal", {}, 0, 1 / INPUTS, TRUNCATED),
        (
            "VarianceScaling",
            {"scale": 3, "mode": "fan_out", "distribution": "untruncated_normal"},
            0,
            3 / OUTPUTS,
            None,
        ),
        ("RandomNormal", {"mean": 1, "stddev": 2}, 1, 4, None),
        ("TruncatedNormal", {"mean": 1, "stddev": 2}, 1, 4 * 0.8796**2, TRUNCATED),
        ("RandomUniform", {"minval": 1, "maxval": 4}, 2.5, 9 / 12, UNIFORM),
    ],
)
def test_distribution(name, options, mean, variance, reach):
    initializer = getattr(initializers, name)(seed=1, **options)
    standardized = (initializer(SHAPE).numpy() - mean) / np.sqrt(variance)
    assert (standardized.mean(), standardized.var()) == pytest.approx((0, 1), abs=0.03)
    assert abs(standardized).max() == pytest.approx(reach, rel=0.01) if reach else abs(standardized).max() > 3
    np.testing.assert_array_equal(initializers.get(initializers.serialize(initializer))(SHAPE), initializer(SHAPE))


@pytest.mark.parametrize("shape", [(7, 3), (3, 7), (2, 2, 3, 5)])
def test_orthogonal(shape):
    matrix = initializers.Orthogonal(gain=2)(shape, "float64").numpy().reshape(-1, shape[-1])
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2)


def test_constants():
    assert initializers.get("zeros")((2,)).tolist() == [0, 0]
    assert initializers.get("ones")((), "int32").dtype == "int32"
    assert initializers.Constant([1, 2])((2, 2)).tolist() == [[1, 2], [1, 2]]
    assert initializers.Identity(3)((2, 3)).tolist() == [[3, 0, 0], [0, 3, 0]]


def test_without_a_seed_each_call_differs():
    initializer = initializers.get("glorot_uniform")
    assert not np.array_equal(initializer((4,)), initializer((4,)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: initializers.get("glorot_unifrom"), "'glorot_uniform'"),
        (lambda: initializers.Identity()((2, 2, 2)), "matrix"),
        (lambda: initializers.Constant([1, 2, 3])((2,)), "fits shape"),
        (lambda: initializers.HeNormal(input_axes=[0]), "both"),
    ],
)
def test_bad_input(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_an_array_is_an_initializer_and_is_copied():
    layer = layerkit.layers.Dense(1, kernel_initializer=(values := np.array([[2.0], [3.0]])))
    values[:] = 0
    assert float(type(layer).from_config(layer.get_config())(np.ones((1, 2)))) == 5


def test_a_seed_generator_survives_a_config():
    initializer = initializers.HeNormal(seed=layerkit.random.SeedGenerator(1))
    np.testing.assert_array_equal(
        initializers.deserialize(initializers.serialize(initializer))((3,)), initializer((3,))
    )


@pytest.mark.parametrize("window", ["hann", "hamming", "blackman", "bartlett", "tukey", "boxcar"])
@pytest.mark.parametrize("periodic", [False, True])
def test_stft_kernels_give_the_fourier_transform(window, periodic):
    weights = require("scipy.signal").get_window(window, 12, periodic)
    frame = np.random.default_rng(0).normal(size=12)
    real, imag = (
        frame @ initializers.STFT(side, window, "spectrum", periodic)((12, 1, 9)).numpy()[:, 0]
        for side in ("real", "imag")
    )
    np.testing.assert_allclose(real + 1j * imag, np.fft.rfft(frame * weights / weights.sum(), 16), atol=1e-6)
