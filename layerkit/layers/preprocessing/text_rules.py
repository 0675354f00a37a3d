"""Capitals, punctuation and white space: of every script, or as in Keras of ASCII alone."""

import re
import string
import unicodedata

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_STRIP = str.maketrans("", "", string.punctuation)
STANDARDS: dict[str, dict] = {
    "lower_and_strip_punctuation": _LOWER | _STRIP,
    "lower": _LOWER,
    "strip_punctuation": _STRIP,
}
_ASCII_WORD = re.compile(r"\S+", re.ASCII)
_WORD = re.compile(r"[\S\x1c-\x1f]+")  # Python alone takes those four for spaces
_SIGN = re.compile(r"[^\w\s]")


def standardize(text: str, standard: str | None, is_ascii_only: bool) -> str:
    if standard is None:
        return text
    if not (is_ascii_only or text.isascii()):
        if "lower" in standard:
            text = text.replace("\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "i").lower()
        if "punctuation" in standard:
            text = _SIGN.sub(lambda sign: "" if unicodedata.category(sign[0])[0] == "P" else sign[0], text)
        text = unicodedata.normalize("NFC", text)  # an accent may be typed with its letter or after it
    return text.translate(STANDARDS[standard])


def words(text: str, is_ascii_only: bool) -> list[str]:
    return (_ASCII_WORD if is_ascii_only else _WORD).findall(text)
