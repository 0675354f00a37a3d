"""WAV files."""

import math
import struct
from pathlib import Path

import numpy as np

_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_STREAMED = 0xFFFFFFFF  # the size that a recorder writes when it cannot go back to fill it in


def _chunks(content: bytes) -> dict[bytes, bytes]:
    if content[:4] + content[8:12] != b"RIFFWAVE":
        raise ValueError("it does not start as one")
    chunks, start = dict[bytes, bytes](), 12
    while not {b"fmt ", b"data"} <= chunks.keys():
        name, size = struct.unpack_from("<4sI", content, start)
        chunks[name] = content[start + 8 : start + 8 + size]
        if len(chunks[name]) < size != _STREAMED:
            raise ValueError("it is cut short")
        start += 8 + size + size % 2
    return chunks


def decode(path: str) -> tuple[np.ndarray, int]:
    """The samples `(steps, channels)` from -1 to 1, and their rate. Python's `wave` reads too few kinds."""
    try:
        chunks = _chunks(Path(path).read_bytes())
        code, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunks[b"fmt "])
        if code == _EXTENSIBLE:
            (code,) = struct.unpack_from("<H", chunks[b"fmt "], 24)
        if not (channels and rate and bits in {_INTEGERS: (8, 16, 24, 32), _FLOATS: (32, 64)}.get(code, ())):
            raise ValueError(f"expected plain integers or floats, got the encoding {code} with {bits} bits")
        raw = np.frombuffer(chunks[b"data"], "uint8").reshape(-1, bits // 8)
        if code == _FLOATS:
            values = raw.view(f"<f{bits // 8}")
        elif bits == 8:
            values = raw / 128 - 1
        else:
            values = np.pad(raw, ((0, 0), (4 - bits // 8, 0))).view("<i4") / 2**31
        return values.reshape(-1, channels), rate
    except (ValueError, struct.error) as error:
        raise ValueError(f"Cannot read {path} as a WAV file: {error}") from None


def resampled(sound: np.ndarray, rate: int, wanted_rate: int) -> np.ndarray:
    """The same sound, less the frequencies that the new rate cannot hold."""
    if rate == wanted_rate or not len(sound):
        return sound
    period = rate // math.gcd(rate, wanted_rate)
    size = period * 2 ** math.ceil(math.log2(len(sound) * 1.25 / period + 1))  # silence keeps the end from the start
    result = np.fft.irfft(np.fft.rfft(sound, size, 0), size * wanted_rate // rate, 0) * (wanted_rate / rate)
    return result[: math.ceil(len(sound) * wanted_rate / rate)]
