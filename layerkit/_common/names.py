"""Automatic names, and errors for names that are not known."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

_uses: Counter[str] = Counter()


def snake_case(name: str) -> str:
    """Keras's spelling of a class name: `MaxPooling2D` is `max_pooling2d`, and `ReLU` is `re_lu`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", re.sub(r"\W", "", name)).lower()


def unique_name(class_name: str) -> str:
    """`dense`, then `dense_1`, and so on."""
    stem = snake_case(class_name)
    count = _uses[stem]
    _uses[stem] += 1
    return f"{stem}_{count}" if count else stem


def reset_unique_names() -> None:
    _uses.clear()


def suggest(name: object, known: Iterable[str]) -> str:
    """A sentence that lists the known names nearest to `name`, or all of them if none is near."""
    import difflib

    spellings = {candidate.lower(): candidate for candidate in sorted(known)}
    if near := difflib.get_close_matches(str(name).lower(), spellings, n=3):
        return f"Did you mean {' or '.join(repr(spellings[match]) for match in near)}?"
    return f"Expected one of: {', '.join(spellings.values())}."


def check_choice(argument: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {argument} {value!r}. {suggest(value, choices)}")
    return value
