import struct
import wave

import numpy as np
import pytest

from layerkit import utils

LEVELS = np.array([[-1, 0.5], [0, -0.25], [0.75, 0.125]])


def record(path, values, rate=8000, width=2):
    """Through Python's own writer."""
    whole = np.round(np.asarray(values) * 2 ** (8 * width - 1)).astype("<i4") + (128 if width == 1 else 0)
    with wave.open(str(path), "w") as file:
        file.setparams((whole.shape[1], width, rate, 0, "NONE", ""))
        file.writeframes(whole.reshape(-1, 1).view("uint8")[:, :width].tobytes())


def loaded(folder, **options):
    (batch,) = utils.audio_dataset_from_directory(folder, None, shuffle=False, **options)
    return batch.numpy()


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_integers_of_any_width(tmp_path, width):
    record(tmp_path / "a.WAV", LEVELS, width=width)
    np.testing.assert_array_equal(loaded(tmp_path), LEVELS[None].astype("float32"), strict=True)


def test_floats_under_an_extended_header_after_a_title(tmp_path):
    header = struct.pack("<HHIIHHHHIH14x", 0xFFFE, 2, 8000, 64000, 8, 32, 22, 32, 3, 3)
    chunks = b"LIST\3\0\0\0abc\0fmt (\0\0\0" + header + b"data\xff\xff\xff\xff" + LEVELS.astype("<f4").tobytes()
    (tmp_path / "a.wav").write_bytes(b"RIFF\xff\xff\xff\xffWAVE" + chunks)
    np.testing.assert_array_equal(loaded(tmp_path)[0], LEVELS)


@pytest.mark.parametrize(
    ("length", "expected"), [(None, [[1, 1], [1, 0]]), (1, [[1], [1]]), (3, [[1, 1, 0], [1, 0, 0]])]
)
def test_lengths(tmp_path, length, expected):
    record(tmp_path / "a.wav", [[0.5], [0.5]])
    record(tmp_path / "b.wav", [[0.5]])
    assert (loaded(tmp_path, output_sequence_length=length)[..., 0] * 2).tolist() == expected


@pytest.mark.parametrize("rate", [8000, 44100])
def test_resampling_keeps_a_tone_and_drops_what_is_too_high(tmp_path, rate):
    def tone(hertz, rate):
        return np.sin(2 * np.pi * hertz * np.arange(rate // 10)[:, None] / rate) / 4

    record(tmp_path / "a.wav", tone(440, rate) + (rate > 20000) * tone(10000, rate), rate)
    np.testing.assert_allclose(
        loaded(tmp_path, sampling_rate=16000)[0, 200:-200], tone(440, 16000)[200:-200], atol=1e-3
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: record(path, LEVELS, 44100), "44100 Hz.*sampling_rate"),
        (lambda path: record(path, LEVELS[:, :1]), "1 channels"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4]), "cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:14]), "WAV"),
        (lambda path: path.write_bytes(b"ID3"), "WAV"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"\1\0\2\0", b"\7\0\2\0")), "encoding 7"),
        (lambda path: path.rename(path.with_suffix(".mp3")), "left out"),
    ],
)
def test_an_odd_file_is_named(tmp_path, spoil, message):
    for name in "a.wav", "odd.wav":
        record(tmp_path / name, LEVELS)
    spoil(tmp_path / "odd.wav")
    with pytest.raises(ValueError, match=f"odd.*{message}"):
        loaded(tmp_path)
