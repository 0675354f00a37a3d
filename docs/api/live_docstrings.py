"""Makes the API pages show what `help()` shows, where that cannot be read from the source.

The arguments that a family shares are put into docstrings at run time, and some functions are made by others.
"""

import importlib
import inspect
import sys
from pathlib import Path
from typing import Any

import griffe

sys.path.insert(0, str(Path(__file__).parents[2]))


class LiveDocstrings(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        live = importlib.import_module(pkg.name)
        for name in live.__all__:
            getattr(live, name)  # most are imported at their first use
        _complete(pkg, live)


def _complete(owner: Any, live: Any) -> None:
    if owner.is_module:
        _add_made_functions(owner, live)
    for name, member in owner.members.items():
        if member.is_alias or member.is_attribute:
            continue
        value = sys.modules.get(member.path) if member.is_module else getattr(live, name, None)
        if value is None:
            continue
        if value.__doc__:
            member.docstring = griffe.Docstring(value.__doc__, parent=member, parser="google")
        if not member.is_function:
            _complete(member, value)


def _add_made_functions(module: griffe.Module, live: Any) -> None:
    for name in getattr(live, "__all__", ()):
        function = getattr(live, name)
        if inspect.isfunction(function) and function.__name__ == name and not _is_written_out(module, name):
            parameters = griffe.Parameters(*map(_parameter, inspect.signature(function).parameters.values()))
            module.set_member(name, griffe.Function(name, parameters=parameters))


def _is_written_out(module: griffe.Module, name: str) -> bool:
    try:
        return module.members[name].is_function
    except (KeyError, griffe.AliasResolutionError):
        return False


def _parameter(live: inspect.Parameter) -> griffe.Parameter:
    return griffe.Parameter(
        live.name,
        kind=griffe.ParameterKind[live.kind.name.lower()],
        annotation=None if live.annotation is live.empty else inspect.formatannotation(live.annotation),
        default=None if live.default is live.empty else repr(live.default),
    )
