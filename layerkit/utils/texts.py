"""Text files, as editors on any system save them."""

import codecs
import re

# UTF-32's come first, since one of them starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Text does not hold these, but UTF-16 that is read as UTF-8 does.
_CONTROLS = re.compile("[\0-\6]")


def check_encoding(encoding: str | None) -> None:
    try:
        "a".encode("utf-8" if encoding is None else encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding such as 'cp1252', got {encoding!r}") from None


def _unmarked_encoding(content: bytes) -> str:
    """UTF-16 without a mark can be told when it is mostly in Latin letters: every other byte is zero."""
    even, odd = content[::2].count(0), content[1::2].count(0)
    if max(even, odd) > len(content) / 4 and min(even, odd) <= len(content) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def read_text(path: str, encoding: str | None) -> str:
    """The text with "\\n" for its line ends. A byte-order mark decides the encoding, and otherwise `encoding` does."""
    with open(path, "rb") as file:
        content = file.read()
    marked = next((name for mark, name in _MARKS.items() if content.startswith(mark)), None)
    chosen = marked or encoding or _unmarked_encoding(content)
    try:
        text = content.decode(chosen)
    except UnicodeError as error:
        problem = str(error)
    else:
        control = None if marked or encoding else _CONTROLS.search(text)
        if control is None:
            return text.replace("\r\n", "\n").replace("\r", "\n")
        problem = f"it holds the control character {control[0]!r}"
    advice = "The file is damaged" if marked else "Name its encoding with encoding=, such as 'cp1252' or 'utf-16-le'"
    raise ValueError(f"Cannot read {path} as {chosen} text: {problem}. {advice}")
