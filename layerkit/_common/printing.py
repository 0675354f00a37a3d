"""Showing text to people: where messages go, and keeping users' text from acting as anything but text."""

import sys

_is_interactive = True


def printable(text: object) -> str:
    """One line, with each line end, terminal escape or other unseen character spelt as Python spells it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def say(text: str) -> None:
    """`print`, spelling out what the stream cannot encode. On Windows a pipe or a file gets a code page, not UTF-8."""
    try:
        print(text, flush=True)
    except UnicodeEncodeError:
        encoding = sys.stdout.encoding
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def show(message: str) -> None:
    """Prints a message, or logs it once interactive logging has been disabled."""
    if _is_interactive:
        say(message)
    else:
        import logging

        logging.getLogger("layerkit").info(message)


def enable_interactive_logging() -> None:
    """Prints progress, summaries and callbacks' messages on standard output, which is the default.

    Examples:
        >>> from layerkit import utils
        >>> utils.enable_interactive_logging()
        >>> utils.is_interactive_logging_enabled()
        True
    """
    global _is_interactive
    _is_interactive = True


def disable_interactive_logging() -> None:
    """Sends progress, summaries and callbacks' messages to the logger "layerkit", at the level INFO, with no bar.

    Examples:
        >>> from layerkit import utils
        >>> utils.disable_interactive_logging()
        >>> utils.is_interactive_logging_enabled()
        False
        >>> utils.enable_interactive_logging()
    """
    global _is_interactive
    _is_interactive = False


def is_interactive_logging_enabled() -> bool:
    """Whether messages are printed, and not logged.

    Examples:
        >>> from layerkit import utils
        >>> utils.is_interactive_logging_enabled()
        True
    """
    return _is_interactive
