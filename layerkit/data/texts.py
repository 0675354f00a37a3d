"""Text files."""

import contextlib
from collections.abc import Iterator
from typing import TextIO


def checked_encoding(encoding: str | None) -> str:
    """UTF-8, with or without a byte-order mark, unless another is named."""
    name = "utf-8-sig" if encoding is None else encoding
    try:
        "a".encode(name)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding such as 'cp1252', got {encoding!r}") from None
    return name


@contextlib.contextmanager
def opened(path: str, encoding: str) -> Iterator[TextIO]:
    """The file, with "\\n" for each kind of line end."""
    try:
        with open(path, encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {path} as {encoding} text: {error}. Name its encoding with encoding=, such as 'cp1252'"
            " or 'utf-16'"
        ) from None
