"""Spectrograms, beyond their rows in the layer table."""

import numpy as np
import pytest

from layerkit import layers
from tests.layers.cases import assert_close

SOUND = np.random.default_rng(0).standard_normal((2, 50, 1))


def test_a_loud_sound_does_not_drown_a_quiet_one_in_its_batch():
    layer, batch = layers.MelSpectrogram(16, 8, num_mel_bins=4, top_db=30), SOUND[..., 0] * [[1e3], [1e-3]]
    assert_close(layer(batch)[1], layer(batch[1]), 1e-6)


@pytest.mark.parametrize(
    ("mode", "part"),
    [("real", np.real), ("imag", np.imag), ("magnitude", np.abs), ("log", lambda z: np.log(np.abs(z)))],
)
def test_the_first_kernels_are_numpys_transform(mode, part):
    frames = np.lib.stride_tricks.sliding_window_view(SOUND[..., 0], 12, 1)[:, ::6]
    expected = part(np.fft.rfft(frames * np.hanning(12), 16))
    assert_close(layers.STFTSpectrogram(mode, 12, scaling=None)(SOUND), expected, 1e-5)
