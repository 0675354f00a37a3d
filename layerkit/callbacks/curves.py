"""The picture of `history.plot()`."""

import math
import os
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

from layerkit._common import extras
from layerkit._common.atomic import replacing
from layerkit._common.names import check_choice
from layerkit._common.printing import printable
from layerkit.distribution import ranks

# For each figure's name, its value by epoch.
Curves = Mapping[str, Mapping[int, Any]]

_COLUMNS = 3
_LINES = {"training": ("", "#2a78d6", "-"), "validation": ("val_", "#eb6834", "--")}


def plot(curves: Curves, names: Sequence[str] | str | None, to_file: Any) -> Any:
    pyplot = extras.require("matplotlib.pyplot", "plot", "history.plot")
    curves = {name: curve for name, curve in curves.items() if all(isinstance(v, Real) for v in curve.values())}
    known = list(dict.fromkeys(name.removeprefix("val_") for name in curves))
    if not known:
        raise ValueError("There is nothing to plot: no epoch has ended")
    names = [check_choice("metric", name, known) for name in ([names] if isinstance(names, str) else names or known)]
    rows = math.ceil(len(names) / _COLUMNS)
    columns = math.ceil(len(names) / rows)
    figure = pyplot.figure(figsize=(4.2 * columns, 3.2 * rows), layout="constrained")
    for place, name in enumerate(names, 1):
        _draw(figure.add_subplot(rows, columns, place), name, curves)
    if to_file is not None:
        pyplot.close(figure)
        with ranks.writing() as is_writer:
            if is_writer:
                _save(figure, to_file)
    elif "inline" in pyplot.get_backend():
        _show_once(figure, pyplot)
    return figure


def _save(figure: Any, to_file: Any) -> None:
    if not isinstance(to_file, (str, os.PathLike)):
        figure.savefig(to_file, dpi=150)
        return
    path = Path(to_file) if Path(to_file).suffix else Path(f"{to_file}.png")
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:], dpi=150)


def _draw(axes: Any, name: str, curves: Curves) -> None:
    for label, (prefix, colour, style) in _LINES.items():
        if curve := curves.get(prefix + name):
            epochs, marker = [epoch + 1 for epoch in curve], "o" if len(curve) <= 30 else ""
            axes.plot(epochs, list(curve.values()), marker + style, color=colour, markersize=4, label=label)
    axes.set_title(printable(name), parse_math=False)
    axes.set_xlabel("epoch")
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if f"val_{name}" in curves:
        axes.legend(frameon=False)


def _show_once(figure: Any, pyplot: Any) -> None:
    """A notebook shows a cell's last value and also every open figure, which would make two pictures."""

    def show() -> None:
        from IPython.display import display

        del figure._ipython_display_
        pyplot.close(figure)
        display(figure)

    figure._ipython_display_ = show
