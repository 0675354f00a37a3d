"""The 64-bit hashes that Keras gets from TensorFlow. A saved model's bins depend on every bit of them.

They are Google's FarmHash (its portable `Fingerprint64`) and Aumasson and Bernstein's SipHash-2-4.
"""

import functools
import struct
from collections.abc import Iterable
from typing import Any

from layerkit._common import checks

Salt = tuple[int, ...] | None

_BITS = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _right(bits: int, count: int) -> int:
    bits &= _BITS
    return (bits >> count | bits << 64 - count) & _BITS


def _fold(bits: int) -> int:
    bits &= _BITS
    return bits ^ bits >> 47


def _words(data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // 8}Q", data)


def _join(first: int, second: int, factor: int) -> int:
    return _fold((second ^ _fold((first ^ second) * factor)) * factor) * factor & _BITS


def _farm_of_short(data: bytes) -> int:
    size, factor = len(data), _K2 + 2 * len(data)
    if size >= 8:
        head, tail = _words(data[:8] + data[-8:])
        return _join(_right(tail, 37) * factor + head + _K2, (_right(head + _K2, 25) + tail) * factor, factor)
    if size >= 4:
        head, tail = struct.unpack("<2I", data[:4] + data[-4:])
        return _join(size + (head << 3), tail, factor)
    if size:
        return _fold((data[0] + (data[size // 2] << 8)) * _K2 ^ (size + (data[-1] << 2)) * _K0) * _K2 & _BITS
    return _K2


def _farm_of_medium(data: bytes) -> int:
    factor = _K2 + 2 * len(data)
    a, b, d, c = _words(data[:16] + data[-16:])
    a, c = a * (_K1 if len(data) <= 32 else _K2), c * factor
    y = _right(a + b, 43) + _right(c, 30) + d * _K2
    z = _join(y, a + _right(b + _K2, 18) + c, factor)
    if len(data) <= 32:
        return z
    e, f, g, h = _words(data[16:32] + data[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _join(_right(e + f, 43) + _right(g, 30) + h, e + _right(f + a, 18) + g, factor)


def _weak_pair(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    start = a + words[0]
    total = start + words[1] + words[2]
    return (total + words[3]) & _BITS, (_right(b + start + words[3], 21) + _right(total, 44) + start) & _BITS


def _farm_of_long(data: bytes) -> int:
    y = 81 * _K1 + 113
    z, v, w = _fold(y * _K2 + 113) * _K2, (0, 0), (0, 0)
    x = 81 * _K2 + _words(data[:8])[0]
    whole, factor, weight = (len(data) - 1) // 64, _K1, 1
    for index in range(whole + 1):
        if index == whole:  # the last block overlaps the one before it
            factor, weight = _K1 + ((z & 0xFF) << 1), 9
            w = w[0] + (len(data) - 1) % 64, w[1]
            v = v[0] + w[0], v[1]
            w = w[0] + v[0], w[1]
        block = _words(data[-64:] if index == whole else data[64 * index : 64 * index + 64])
        x = _right(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight
        y = _right(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5]
        z = _right(z + w[0], 33) * factor
        v, w = _weak_pair(block[:4], v[1] * factor, x + w[0]), _weak_pair(block[4:], z + w[1], y + block[2])
        x, z = z, x
    return _join(_join(v[0], w[0], factor) + _fold(y) * _K0 + z, _join(v[1], w[1], factor) + x, factor)


def _sip_rounds(a: int, b: int, c: int, d: int, count: int) -> tuple[int, int, int, int]:
    for _ in range(count):
        a, c = (a + b) & _BITS, (c + d) & _BITS
        a, b, d = _right(a, 32), _right(b, 51) ^ a, _right(d, 48) ^ c
        a, c = (a + d) & _BITS, (c + b) & _BITS
        b, c, d = _right(b, 47) ^ c, _right(c, 32), _right(d, 43) ^ a
    return a, b, c, d


def _sip(data: bytes, key: tuple[int, ...]) -> int:
    start = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    a, b, c, d = (word ^ key[index % 2] & _BITS for index, word in enumerate(start))
    for word in _words(data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])):
        a, b, c, d = _sip_rounds(a, b, c, d ^ word, 2)
        a ^= word
    a, b, c, d = _sip_rounds(a, b, c ^ 0xFF, d, 4)
    return a ^ b ^ c ^ d


def checked_salt(salt: Any) -> Salt:
    return None if salt is None else checks.integers("salt", salt, 2, -(2**63))


@functools.lru_cache(maxsize=2**16, typed=True)
def fingerprint(value: str | bytes | int, salt: Salt = None) -> int:
    """The hash of a text, or of an integer's digits: FarmHash, or with a salt SipHash."""
    text = str(value).lower() if isinstance(value, int) else value  # TensorFlow writes "true"
    data = text.encode() if isinstance(text, str) else text
    if salt is not None:
        return _sip(data, salt)
    return (_farm_of_short if len(data) <= 16 else _farm_of_medium if len(data) <= 64 else _farm_of_long)(data)


def crossed(values: Iterable[str | bytes | int]) -> int:
    """The hash of several values in a row. An integer stands for itself."""
    bits, factor = 0xDECAFCAFFE, 0xC6A4A7935BD1E995
    for value in values:
        word = value if isinstance(value, int) else fingerprint(value)
        bits = _fold(_fold((bits ^ factor ^ _fold(word * factor) * factor) * factor) * factor)
    return bits
