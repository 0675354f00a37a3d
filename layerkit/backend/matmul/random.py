"""Counter-based randomness: an element's bits depend on a key and its index, and on nothing else."""

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel

# Two 32-bit words, and the index of the first element.
Key = tuple[int, int, int]


def _mix(bits: Array) -> Array:
    """MurmurHash3's finaliser, in place. csrc/pointwise.h has the same."""
    bits ^= bits >> 16
    bits *= 0x85EBCA6B
    bits ^= bits >> 13
    bits *= 0xC2B2AE35
    bits ^= bits >> 16
    return bits


def random_bits(key: Key, count: int, like: Array | None = None) -> Array:
    """`count` uint32 values, where `like` is or on the current device."""
    first, second, start = key
    bits = namespace(like).arange(count, dtype="uint32")
    bits += (start + first) & 0xFFFFFFFF
    return _mix(_mix(bits) ^ second)


def drop_threshold(rate: float) -> int:
    """Elements whose bits are below this are dropped."""
    return min(int(rate * 2**32), 2**32 - 1)


@register_kernel("dropout", "matmul")
def dropout(spec: None, x: Array, rate: float, key: Key) -> Array:
    """Zeros some elements and scales the rest up. It is its own gradient, so no mask is kept."""
    kept = random_bits(key, x.size, x).reshape(x.shape) >= drop_threshold(rate)
    return namespace(x).where(kept, x * (1 / (1 - rate)), 0)
