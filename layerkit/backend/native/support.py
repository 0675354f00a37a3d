"""Which cases the native engine takes."""

from typing import Any

# Tables hold 32-bit offsets into a block, which may be a dozen samples.
MAX_OFFSET = 1 << 27


def float32_only(spec: Any, dtype: str) -> bool | str:
    return dtype == "float32" or f"computes only in float32, not {dtype}"
