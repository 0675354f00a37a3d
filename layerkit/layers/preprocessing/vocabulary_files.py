"""Files with one token on each line."""

import os
import re
from pathlib import Path

_NUMBER, _GAP = r"-?\d+(?:\.\d+)?", r"(?:\t|[,;:]? +|[,;:])"
_COUNT_LAST, _COUNT_FIRST = re.compile(rf"(.*?\D){_GAP}{_NUMBER}(?: \S*\d)*"), re.compile(rf"{_NUMBER}{_GAP}(\D.*)")


def read_lines(path: str | os.PathLike[str], encoding: str) -> list[str]:
    """A file's lines, whatever ends them, without a byte order mark or the empty lines at the end."""
    try:
        text = Path(path).read_bytes().decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise ValueError(f"expected {os.fspath(path)!r} to be text in encoding={encoding!r}: {error}") from None
    lines = [line.removesuffix("\r") for line in text.split("\n" if "\n" in text else "\r")]
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _has_counts(lines: list[str]) -> bool:
    """Whether each line, but for a heading, is a different word with a number beside it."""
    rows = lines[1:] if len(lines) > 2 else lines
    if rows and all("\t" in row for row in rows):
        return True
    for pattern in (_COUNT_LAST, _COUNT_FIRST) if len(rows) > 1 else ():
        words = {match[1] for row in rows if (match := pattern.fullmatch(row))}
        if len(words) > 0.9 * len(rows):
            return True
    return False


def read_tokens(path: str | os.PathLike[str], encoding: str) -> list[str]:
    """The tokens of a file that a person made. Spaces around one are an accident, unless they tell two apart."""
    lines = read_lines(path, encoding)
    while lines and len(lines[-1]) != 1 and not lines[-1].strip(" \t"):  # one alone may be a character's token
        lines.pop()
    trimmed = [line.strip(" \t") or line for line in lines]
    if _has_counts(trimmed):
        raise ValueError(
            f"expected one token on each line of {os.fspath(path)!r}, got a second column such as counts or ids:"
            f" {lines[-1]!r:.60}. Remove that column, or if it is part of the tokens, pass them as a list"
        )
    return trimmed if len(set(trimmed)) == len(set(lines)) else lines
