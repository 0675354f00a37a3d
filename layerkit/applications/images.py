"""The shape of a network's input."""

from collections.abc import Sequence
from typing import Any

from layerkit._common import checks
from layerkit._common.settings import image_data_format


def checked_shape(
    given: Any, default_size: Sequence[int | None], channels: int | None, least: int = 1
) -> tuple[Any, ...]:
    """An `input_shape` in the current data format. `channels` is the number that the weights need, if they do."""
    is_channels_first = image_data_format() == "channels_first"
    if given is None:
        return (channels or 3, *default_size) if is_channels_first else (*default_size, channels or 3)
    form = "({}, height, width)" if is_channels_first else "(height, width, {})"
    expected = f"Expected an input_shape of {form.format(channels or 'channels')}"
    if not isinstance(given, (tuple, list)) or len(given) != 3:
        raise ValueError(f"{expected}, got {given!r}")
    size, found = (given[1:], given[0]) if is_channels_first else (given[:2], given[2])
    if not checks.is_integer(found) or found < 1 or channels not in (None, found):
        advice = ". Repeat a grey picture's channel, or load it with color_mode='rgb'" if found == 1 else ""
        raise ValueError(f"{expected}, got {given!r}{advice}")
    if not all(length is None or (checks.is_integer(length) and length >= least) for length in size):
        raise ValueError(f"{expected} with a height and a width of at least {least}, or None, got {given!r}")
    return tuple(given)
