"""Lets an argument that a family shares be explained once, and still show in the help of each member.

A class takes what its `Args:` leaves out from its nearest base that has it. A function names where to take it from.
"""

import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from layerkit._common.checks import constructor_parameters

Function = TypeVar("Function", bound=Callable[..., Any])

_ARGS = re.compile(r"^Args:\n((?: {4}.*(?:\n|\Z))+)", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}(\*{0,2}\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)
_LATER_SECTION = re.compile(r"^(?:Returns|Raises|Call arguments|Shapes|Examples):$", re.MULTILINE)


def explained_arguments(docstring: str | None) -> dict[str, str]:
    """The entries of a docstring's `Args:`."""
    section = _ARGS.search(inspect.cleandoc(docstring or ""))
    return dict(_ENTRY.findall(section[1])) if section else {}


def argument_names(function: Callable[..., Any]) -> list[str]:
    """As `Args:` spells them. `inspect.signature` would be too slow for use at import."""
    code = inspect.unwrap(function).__code__
    names, positional, named = code.co_varnames, code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    rest = [f"*{names[named]}"] if code.co_flags & inspect.CO_VARARGS else []
    keywords = [f"**{names[named + len(rest)]}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    return [name for name in (*names[:positional], *rest, *names[positional:named], *keywords) if name != "self"]


def _with_arguments(docstring: str, names: Iterable[str], texts: dict[str, str]) -> str:
    docstring = inspect.cleandoc(docstring)
    if not (entries := "".join(f"    {name}: {texts[name]}\n" for name in names if name in texts)):
        return docstring
    if section := _ARGS.search(docstring):
        before, after = docstring[: section.start()], docstring[section.end() :]
    else:
        later = _LATER_SECTION.search(docstring)
        before, after = (docstring[: later.start()], docstring[later.start() :]) if later else (docstring, "")
    return f"{before.rstrip()}\n\nArgs:\n{entries}\n{after.lstrip()}".rstrip()


def explaining(summary: str, texts: dict[str, str]) -> str:
    """A docstring for a family's base class, from texts that its functions share too."""
    return _with_arguments(summary, texts, texts)


def shares_arguments(*sources: Any) -> Callable[[Function], Function]:
    """A decorator that completes a function's `Args:` from functions, classes, or dicts of texts by argument."""

    def complete(function: Function) -> Function:
        if function.__doc__:
            texts: dict[str, str] = {}
            for source in (*reversed(sources), function):
                texts |= source if isinstance(source, dict) else explained_arguments(source.__doc__)
            function.__doc__ = _with_arguments(function.__doc__, argument_names(function), texts)
        return function

    return complete


class _CompletedDocstring:
    """A class's `__doc__`, put together when it is asked for so that importing costs nothing."""

    def __init__(self, written: str) -> None:
        self.written = written

    def __get__(self, instance: Any, cls: type) -> str:
        bases = [base for base in cls.__mro__ if isinstance(vars(base).get("__doc__"), _CompletedDocstring)]
        texts: dict[str, str] = {}
        for base in reversed(bases):
            texts |= explained_arguments(vars(base)["__doc__"].written)
        constructor = cls.__init__  # type: ignore[misc]
        names = argument_names(constructor) if inspect.isfunction(constructor) else []
        root = next((base for base in reversed(bases) if "__init__" in vars(base)), cls)
        if "**kwargs" in names and root is not cls and "**kwargs" not in explained_arguments(self.written):
            shown = {*names, *constructor_parameters(root)}
            others = [name for name in constructor_parameters(cls) if name not in shown and name in texts]
            lines = "".join(f"\n        `{name}`: {' '.join(texts[name].split())}" for name in others)
            texts["**kwargs"] = f"The arguments of `{root.__name__}`{', and these.' if others else '.'}{lines}"
        return _with_arguments(self.written, names, texts)


class Documented:
    """Completes the `Args:` of each of layerkit's subclasses from those of its bases."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if (written := vars(cls).get("__doc__")) and cls.__module__.startswith("layerkit."):
            cls.__doc__ = _CompletedDocstring(written)  # type: ignore[assignment]
